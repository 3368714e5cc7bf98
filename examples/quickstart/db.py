"""Run one named script against the database. Each is safe to repeat."""

import os
import sqlite3
import sys
from contextlib import closing

SCRIPTS = {
    "migrate": """
        CREATE TABLE IF NOT EXISTS customers (name TEXT PRIMARY KEY, country TEXT NOT NULL);
        CREATE TABLE IF NOT EXISTS products (name TEXT PRIMARY KEY, cents INTEGER NOT NULL);
        CREATE TABLE IF NOT EXISTS taxes (country TEXT PRIMARY KEY, percent INTEGER NOT NULL);
        CREATE TABLE IF NOT EXISTS orders (
            id INTEGER PRIMARY KEY, customer TEXT, product TEXT, quantity INTEGER, cents INTEGER
        );
    """,
    "customers": "INSERT OR IGNORE INTO customers VALUES ('Ada', 'FR'), ('Emmy', 'DE');",
    "products": "INSERT OR IGNORE INTO products VALUES ('teapot', 2500), ('mug', 800);",
    "taxes": "INSERT OR IGNORE INTO taxes VALUES ('FR', 20), ('DE', 19);",
    "analyze": "ANALYZE;",
}


def main(name: str) -> None:
    with closing(sqlite3.connect(os.environ["DATABASE"], timeout=30)) as db:
        # IMMEDIATE makes overlapping writers queue for SQLite's lock instead of failing.
        db.executescript(f"BEGIN IMMEDIATE; {SCRIPTS[name]} COMMIT;")
    print(f"{name}: done")


if __name__ == "__main__":
    main(sys.argv[1])
