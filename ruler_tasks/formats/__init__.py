"""Find, read, write and lock stored files: ours and other tools'."""
