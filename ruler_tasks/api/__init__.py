"""Join the stages into the public calls."""
