"""Send one request to one model."""
