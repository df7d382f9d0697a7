"""Each module here lists its `TASKS`, and the registry finds them."""
