"""The providers' batch APIs, behind one shape."""
