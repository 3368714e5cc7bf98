"""Applies each file in migrations/ that has not been applied yet."""

from pathlib import Path

from tinypg import query

query("CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)")
applied = query("SELECT name FROM migrations")
for path in sorted(Path("migrations").glob("*.sql")):
    if path.name not in applied:
        query(f"{path.read_text()}\n; INSERT INTO migrations VALUES (:'name')", name=path.name)
        print("applied", path.name)
