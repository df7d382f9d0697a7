"""Each kind of plan takes one model through `evaluate` or `probe`, by the same few methods."""
