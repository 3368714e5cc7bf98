"""The kinds of server: one TOML file each, their loader, and what `use` stands for."""
