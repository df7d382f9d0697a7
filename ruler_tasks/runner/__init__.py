"""Send many requests, with retries, under a cap, and so that a stopped run resumes."""
