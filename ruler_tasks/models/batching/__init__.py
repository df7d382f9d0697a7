"""Give the providers' batch APIs one shape."""
