"""Help every stage with errors, files, lengths, and numbers and tables as text."""
