"""The names that a manifest declares, for commands that work without a valid one."""

from contextlib import suppress


def declared_names(manifest: str) -> list[str]:
    """Those that can be read, whatever else is wrong."""
    from revl.manifest.syntax.includes import ManifestFiles

    with suppress(OSError):
        return list(ManifestFiles(manifest).components)
    return []
