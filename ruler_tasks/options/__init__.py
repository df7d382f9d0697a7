"""Define every option once."""
