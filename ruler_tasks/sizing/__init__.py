"""Size the rows so that a length means the model's own tokens."""
