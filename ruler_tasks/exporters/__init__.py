"""Datasets and runs in other tools' formats."""
