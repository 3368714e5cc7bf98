"""Turns a service whose image a kind stands for into that server's `use` and `with`."""

import glob
import posixpath
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from revl.manifest.compose.container import CannotRun, Container
from revl.manifest.compose.images import Image
from revl.manifest.compose.init_files import init_of
from revl.manifest.compose.server_command import ServerCommand, read_command
from revl.manifest.compose.server_settings import Setting, settings_of
from revl.manifest.kinds.loader import LISTS, folded
from revl.manifest.templates import expand

_CREDENTIALS = ("username", "password", "root_password", "database")


class Served(NamedTuple):
    """What a service says of its server."""

    image: Image
    options: dict[str, Any]  # its `with`
    ports: dict[str, int]  # in the container, by the name that the kind has for each


def served(
    container: Container, image: Image, own: Mapping[str, Any], folder: str, is_chosen: bool
) -> Served:
    """`own` is the manifest's `with`. If that `is_chosen` its `use`, what revl cannot honour is
    left out, unless that could leave it open. Raises CannotRun.
    """
    facts, result = image.facts, Served(image, {}, dict(image.facts["ports"]))
    options, left_out = result.options, ""
    try:
        _check_variables(container, image)
        command = read_command(container, facts.get("programs", ()))
        settings = settings_of(command.arguments, container, image)
    except CannotRun as error:
        command, settings, left_out = ServerCommand([], []), [], str(error)
        if not is_chosen:
            raise
    options |= _options_in_variables(container, image, own)
    settings, options["settings"] = [*options["settings"].items(), *settings], {}
    data = expand(facts.get("data", ""), container.service.environment.get)
    for setting in settings:
        if facts.get("meanings", {}).get(name := folded(setting[0]), name) == "data-folder":
            data = str(setting[1])
        elif not _take(setting, result):
            left_out = f"revl cannot honour its setting `{setting[0]}`"
            if not is_chosen:
                raise CannotRun(left_out)
    has_password = options.get("password") or "password" in own
    if left_out and not has_password and "password" in facts.get("meanings", {}).values():
        raise CannotRun(f'{left_out}, and may set a password; give it `with.password`, or ""')
    if data and container.is_on_tmpfs(data):
        options["data"] = False
    if "buckets" in image.file.kind.lists:
        made = (posixpath.relpath(x, data) for x in command.folders if x.startswith("/"))
        buckets = [path.partition("/")[0] for path in made if not path.startswith(".")]
        options["buckets"] = list(dict.fromkeys([*options.get("buckets", ()), *buckets]))
    if "init" not in own and facts.get("has_init_folder"):
        options["init"], files = init_of(container, image, folder)
        if files and isinstance(inputs := own.get("inputs"), str | list):
            listed = [inputs] if isinstance(inputs, str) else inputs
            options["inputs"] = [*listed, *map(glob.escape, files)]
    return result


def _assignments(container: Container) -> list[str]:
    """Its variables, and lines for its image and its mounts, which no variable can imitate."""
    service = container.service
    return [
        *(f"{name}={value}" for name, value in service.environment.items()),
        f"=image {service.image}",
        *(f"=mount {posixpath.normpath(volume.target)}" for volume in service.volumes),
    ]


def _check_variables(container: Container, image: Image) -> None:
    lines = _assignments(container)
    for line in lines:
        if any(re.match(pattern, line) for pattern in image.facts.get("refused_variables", ())):
            raise CannotRun(f"revl cannot honour its {line.partition('=')[0]}")
    for pattern in image.facts.get("needed_variables", ()):
        if not any(re.match(pattern, line) for line in lines):
            raise CannotRun(f"revl can only run it with {pattern}")


def _options_in_variables(
    container: Container, image: Image, own: Mapping[str, Any]
) -> dict[str, Any]:
    templates, groups = dict(image.facts["with"]), dict[str, str]()
    lines = _assignments(container)
    for pattern, replaced in image.facts.get("when", {}).items():
        matches = (re.match(pattern, line) for line in lines)
        if found := next(filter(None, matches), None):
            templates |= replaced
            groups |= found.groupdict()
        if any(word not in own for word in replaced if word in _CREDENTIALS):
            for name in container.service.unset:  # which would have matched, if it were set
                if re.match(pattern, f"{name}=value"):
                    container.check_set(name)

    def credential(name: str) -> str | None:
        return groups.get(name) or container.variable(name)

    def other(name: str) -> str | None:
        return groups.get(name) or container.service.environment.get(name)

    options: dict[str, Any] = {"settings": {}}
    for word, template in templates.items():
        if word in own and word not in LISTS:
            continue
        value = expand(template, credential if word in _CREDENTIALS else other)
        if word in LISTS:
            options[word] = re.findall(r"(?:^|[\s,])([^\s,:]+)", value)
        elif word.startswith("settings."):
            options["settings"] |= {word.removeprefix("settings."): value} if value else {}
        elif value or word.endswith("password"):
            options[word] = value
    return options


def _take(setting: Setting, into: Served) -> bool:
    """Tells whether it could be honoured, or passed over without changing an answer."""
    (name, value), facts = setting, into.image.facts
    meaning, settings = facts.get("meanings", {}).get(folded(name)), into.options["settings"]
    if meaning in into.ports:
        port = str(value).rpartition(":")[2]
        into.ports.update({meaning: int(port)} if port.isdecimal() else {})
        return port.isdecimal()
    if meaning:
        into.options[meaning] = "" if value is True else value
        return True
    if re.fullmatch(facts.get("refused_settings", "$^"), f"{folded(name)}={value}".lower()):
        return False
    is_revls = into.image.file.reserves(name)
    if is_revls or re.fullmatch(facts.get("ignored_settings", "$^"), folded(name)):
        return True
    if str(value).startswith("/") or "\n" in str(value):  # a file in the container
        return False
    if name in facts.get("refused_repeats", ()) and name in settings:
        return False
    if name in facts.get("repeated_settings", ()) and settings.get(name) and value:
        value = f"{settings[name]} {value}"
    settings.pop(name, None)  # so it follows any other spelling of its name
    settings[name] = value
    return True
