"""Generate, verify, merge and audit datasets."""
