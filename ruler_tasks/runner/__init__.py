"""Many requests: dispatch, budget, resume and calibration."""
