"""Which kind of server stands for an image, by the `image` tables of the kinds' files."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import tomli

from revl.manifest.kinds.loader import KindFile, load_kind, path_of
from revl.manifest.syntax.values import shipped_kinds

# Each of these has a build of the official image, under that image's name.
_REPACKAGERS = ("bitnami", "bitnamilegacy", "chainguard")
_VERSION = r"^v?(\d+(?:\.\d+)?)"


class ImageName(NamedTuple):
    repository: str  # without its registry
    tag: str
    has_digest: bool

    @classmethod
    def parse(cls, text: str) -> "ImageName":
        path, _, digest = text.partition("@")
        *owners, last = path.split("/")
        name, _, tag = last.partition(":")
        if owners and ("." in owners[0] or ":" in owners[0] or owners[0] == "localhost"):
            del owners[0]
        is_official = not owners or owners[-1] == "library"
        return cls(name if is_official else f"{owners[-1]}/{name}", tag, bool(digest))


class Image(NamedTuple):
    file: KindFile
    facts: Mapping[str, Any]  # an `ImageTable`

    def version_in(self, tag: str) -> str:
        found = re.search(self.facts.get("version", _VERSION), tag)
        return found[1] if found and not self.facts.get("ignores_tag") else ""


def image_for(repository: str) -> Image | None:
    owner, _, name = repository.rpartition("/")
    wanted = name if owner in _REPACKAGERS else repository
    for kind, image in _shipped_images().items():
        if any(wanted in one.get("names", ()) for one in (image, *image.get("variant", ()))):
            return image_of(load_kind(path_of(kind, "")), repository)
    return None


def image_of(file: KindFile, repository: str) -> Image | None:
    """None if the kind stands for no image."""
    if "image" not in file.table:
        return None
    facts = file.table["image"]
    for variant in facts.get("variant", ()):
        if repository in variant.get("names", ()):
            return Image(file, facts | variant | {"with": facts["with"] | variant.get("with", {})})
    return Image(file, facts)


@cache
def _shipped_images() -> dict[str, Any]:
    """Unchecked, as only the names are wanted of most."""
    images = {}
    for kind in shipped_kinds():
        with open(path_of(kind, ""), "rb") as stream:
            images[kind] = tomli.load(stream).get("image", {})
    return images
