"""Other tools' files, turned into a manifest."""
