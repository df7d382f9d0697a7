"""A haystack is the text in which a task hides its evidence."""
