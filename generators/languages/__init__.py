"""Languages. Each but English is one TOML file: those beside this module, or a user's own."""
