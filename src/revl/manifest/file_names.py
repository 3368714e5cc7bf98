"""What a manifest and its local file are called, and whose they may be."""

import os

MANIFEST = "revl.toml"


def local_file_of(manifest: str) -> str:
    """`ci.toml` has `ci.local.toml`, so two manifests in one folder share no overrides."""
    return manifest.removesuffix(".toml") + ".local.toml"


def belongs_to_another(path: str, trusted: int = 0) -> bool:
    """Whether it, or the link to it, is neither the caller's, root's nor that user's."""
    owners = {os.lstat(path).st_uid, os.stat(path).st_uid}
    return hasattr(os, "geteuid") and not owners <= {0, os.geteuid(), trusted}
