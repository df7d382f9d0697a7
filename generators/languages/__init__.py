"""Each language but English is one TOML file: one of those in this folder, or a user's own."""
