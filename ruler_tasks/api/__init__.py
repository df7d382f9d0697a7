"""The public calls that join several stages."""
