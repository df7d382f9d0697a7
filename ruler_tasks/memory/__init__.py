"""Test memory systems, which pick a few passages for a model to read from more than its window holds."""
