"""Errors, files, lengths, and numbers and tables as text."""
