"""Make rows: tokenizers, haystacks, tasks and their solvers. Start with task.py, and then rows.py."""
