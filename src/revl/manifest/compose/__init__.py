"""Docker Compose files. Import from the modules: `names` must load without the parser."""
