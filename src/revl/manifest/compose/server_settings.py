"""A server's settings, from its arguments and from the configuration files that are mounted."""

import re
from collections.abc import Iterator, Sequence

from revl.manifest.compose.container import CannotRun, Container
from revl.manifest.compose.images import Image
from revl.manifest.syntax.values import SETTING

Setting = tuple[str, str | bool]


def folded(setting: str) -> str:
    return setting.lower().replace("_", "-")


def settings_of(arguments: Sequence[str], container: Container, image: Image) -> list[Setting]:
    """In order, so a later one wins. Raises CannotRun."""
    facts, given = image.facts, list(_in_arguments(arguments, image))
    folders = facts.get("config_folders", ())
    paths = [path for folder in folders for path, _ in container.files_in(folder)]
    for path in paths:
        if re.search(facts.get("refused_files", "$^"), path):
            raise CannotRun(f"revl cannot honour the file at {path}")
    paths = [path for path in paths if re.search(facts.get("config_files", "$^"), path)]
    paths += [str(value) for name, value in given if folded(name) == "config-file"]
    in_files = [one for path in paths for one in _in_file(container.read(path) or "", path, image)]
    return in_files + [one for one in given if folded(one[0]) != "config-file"]


def _in_arguments(arguments: Sequence[str], image: Image) -> Iterator[Setting]:
    flags, rest = image.facts.get("flags", {}), list(arguments)

    def take_values(most: int) -> list[str]:
        values: list[str] = []
        while rest and len(values) < most and not re.match(r"--?[A-Za-z]", rest[0]):
            values.append(rest.pop(0))
        return values

    while rest:
        word = rest.pop(0)
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            most = len(rest) if image.facts.get("takes_several_values") else 1
            values = [value] if equals else take_values(most)
            yield flags.get(f"--{name}", name), " ".join(values) if values else True
        elif word.startswith("-") and word[:2] in flags:
            name, value = flags[word[:2]], word[2:] or "".join(take_values(1))
            if not name:  # as in `-c name=value`
                name, _, value = value.partition("=")
            yield name, value or True
        elif not word.startswith("-") and "" in flags:
            yield flags[""], word
        else:
            raise CannotRun(f"revl cannot honour the argument `{word.partition('=')[0]}`")


def _in_file(text: str, path: str, image: Image) -> Iterator[Setting]:
    is_ours = True
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if section := re.fullmatch(r"\[(.*)\]", line):
            is_ours = section[1].lower() in image.facts.get("config_sections", ())
        elif is_ours and line and line[0] not in "#;":
            found = re.fullmatch(
                rf"""({SETTING})(?:\s*=\s*|\s+|$)(?:'([^']*)'|"([^"]*)"|(.*?))(?:\s+#.*)?""", line
            )
            if not found:
                raise CannotRun(f"revl cannot honour line {number} of the file at {path}")
            yield found[1], found[2] or found[3] or found[4] or (found[4] is not None or "")
