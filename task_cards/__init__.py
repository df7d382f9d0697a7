"""Each task has a card here, in Markdown."""
