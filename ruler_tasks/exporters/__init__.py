"""Write datasets and runs in other tools' formats."""
