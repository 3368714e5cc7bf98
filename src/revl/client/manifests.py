"""Loads a stack's manifest, or the Compose files that stand in for it."""

import os
from typing import Any

from revl.core.errors import UsageError
from revl.host.files.git_branch import linked_worktree_of
from revl.manifest.loader import ComposeOptions, Worktree, load_manifest, read_files
from revl.manifest.model import Manifest, Server, Variables
from revl.manifest.syntax.includes import ManifestFiles
from revl.state.locations.location import Location


def load_stack(
    location: Location, caller: Variables, may_ask: bool = False, has_local_files: bool = True
) -> Manifest:
    """If it `may_ask`, it asks the channel for Compose servers' versions, and claims a label."""

    def version_for(name: str, server: Server, may_differ: bool) -> str:
        try:
            from revl.client.image_versions import ImageVersions
        except ImportError:  # it needs Unix, as a boot does and a plan does not
            return server.version
        return ImageVersions(location, caller, may_ask).choose(name, server, may_differ)

    options = ComposeOptions(location.compose_files, bool(location.name), version_for)
    worktree = None
    if linked := linked_worktree_of(os.path.dirname(location.manifest)):
        from revl.host.files.worktree_label import label_of

        worktree = Worktree(linked[0], label_of(*linked, may_claim=may_ask))
    manifest = load_manifest(location.manifest, caller, has_local_files, options, worktree)
    if os.path.isfile(location.choice) and location.choice not in manifest.sources:
        name = os.path.basename(location.choice)
        raise UsageError(
            f"{location.manifest} is the manifest of that folder, and does not include {name}; "
            "add that to its `include`"
        )
    return manifest


def read_loosely(location: Location) -> tuple[ManifestFiles, list[Any]]:
    """Its files and their Compose projects, as far as they can be read."""
    return read_files(location.manifest, os.environ, stand_ins=location.compose_files)
