"""A server's settings, from its arguments and from the configuration files that are mounted."""

import re
import shlex
from collections.abc import Iterator, Sequence

from revl.manifest.compose.container import CannotRun, Container
from revl.manifest.compose.images import Image
from revl.manifest.kinds.loader import folded
from revl.manifest.syntax.values import SETTING

Setting = tuple[str, str | bool]

_LINE = rf"""({SETTING})(\s*=\s*|\s+(?=[^\s#])|\s+#.*$|$)(?:'([^']*)'|"([^"]*)"|(.*?))(?:\s+#.*)?"""


def settings_of(arguments: Sequence[str], container: Container, image: Image) -> list[Setting]:
    """In order, so a later one wins. Raises CannotRun."""
    facts = image.facts
    variables, pattern = container.service.environment, facts.get("setting_variables", "$^")
    given: list[Setting] = [x for x in variables.items() if x[1] and re.fullmatch(pattern, x[0])]
    given += _in_arguments([*_in_variables(container, image), *arguments], image)
    folders = facts.get("config_folders", ())
    paths = [path for folder in folders for path, _ in container.files_in(folder)]
    for path in paths:
        if re.search(facts.get("refused_files", "$^"), path):
            raise CannotRun(f"revl cannot honour the file at {path}")
    paths = [path for path in paths if re.search(facts.get("config_files", "$^"), path)]
    paths += [str(value) for name, value in given if folded(name) == "config-file"]
    in_files = [one for path in paths for one in _in_file(container.read(path) or "", path, image)]
    return in_files + [one for one in given if folded(one[0]) != "config-file"]


def _in_variables(container: Container, image: Image) -> Iterator[str]:
    for name, pattern in image.facts.get("argument_variables", {}).items():
        for found in re.finditer(pattern, container.service.environment.get(name, "")):
            container.check_set(name)  # it may hold a password
            try:
                yield from shlex.split(found[0])
            except ValueError:
                raise CannotRun(f"revl cannot honour its {name}") from None


def _in_arguments(arguments: Sequence[str], image: Image) -> Iterator[Setting]:
    flags, rest = image.facts.get("flags", {}), list(arguments)

    def take_values(most: int) -> list[str]:
        values: list[str] = []
        while rest and len(values) < most and not re.match(r"--?[A-Za-z]", rest[0]):
            values.append(rest.pop(0))
        return values

    while rest:
        word = rest.pop(0)
        if found := re.fullmatch(rf"--({SETTING})(?:[= ](.*))?", word, re.DOTALL):
            most = len(rest) if image.facts.get("takes_several_values") else 1
            values = take_values(most) if found[2] is None else [found[2]]
            name, value = flags.get(f"--{found[1]}", found[1]), " ".join(values)
            yield (name, value if values else True) if name else _assigned(value)
        elif word.startswith("-") and word[:2] in flags:
            name, value = flags[word[:2]], word[2:] or "".join(take_values(1))
            yield (name, value or True) if name else _assigned(value)
        elif not word.startswith("-") and "" in flags:
            yield flags[""], word
        else:
            raise CannotRun(f"revl cannot honour the argument `{word.partition('=')[0]}`")


def _assigned(text: str) -> Setting:
    """As in `-c name=value`."""
    name, _, value = text.strip().partition("=")
    if not re.fullmatch(SETTING, name):
        raise CannotRun(f"revl cannot honour its setting `{name}`")
    return name, value


def _in_file(text: str, path: str, image: Image) -> Iterator[Setting]:
    is_ours = True
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if section := re.fullmatch(r"\[(.*)\]", line):
            is_ours = section[1].lower() in image.facts.get("config_sections", ())
        elif line.startswith("!"):  # these count in any section
            folder = line.removeprefix("!includedir").strip().rstrip("/")
            if folder not in image.facts.get("config_folders", ()):
                raise CannotRun(f"revl cannot honour line {number} of the file at {path}")
        elif is_ours and line and line[0] not in "#;":
            if not (found := re.fullmatch(_LINE, line)):
                raise CannotRun(f"revl cannot honour line {number} of the file at {path}")
            name, gap, single, double, plain = found.groups()
            is_bare = "=" not in gap.partition("#")[0] and single is double is None
            yield name, single or double or plain or (True if is_bare else "")
