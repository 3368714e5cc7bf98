"""process-compose's files as one table: variables marked, and `extends` and overrides merged."""

import os
import re

from revl.importers.draft import Draft
from revl.importers.references import reference
from revl.importers.source import Section
from revl.manifest.syntax.files import SourceValue, read_source
from revl.manifest.syntax.yaml_file import parse_yaml

_OVERRIDES = [
    f"{name}.override.{end}" for name in ("compose", "process-compose") for end in ("yml", "yaml")
]
# A reference, with up to eight levels of others in it.
_BRACED = r"\$\{#?\w(?:\$\$|(?!\$\{)[^}\n]|" * 8 + r"(?!)" + r")*+\}" * 8
# drone/envsubst 1.0.3 runs over the whole file. It leaves `$NAME` alone, and halves `\\`.
_SUBSTITUTED = rf"\$\$|\\[\\/]|{_BRACED}"
# A variable may stand where YAML allows no braces, so it is parsed as a number between these.
_OPEN, _CLOSE = "\U0010fffc", "\U0010fffd"
_NO_EXPANSION = r"(?mi)^disable_env_expansion[ \t]*:[ \t]*(true|yes|on)\b"
_MOST_EXTENDED = 32


def read_project(path: str, with_override: bool, draft: Draft) -> SourceValue:
    project = _read(path, draft, ())
    if with_override and (override := next(filter(os.path.isfile, _OVERRIDES), None)):
        draft.sources.append(override)
        project = _merged(project, _read(override, draft, ()))
    return project


def with_bases(processes: Section) -> dict[str, SourceValue]:
    """Each process, merged with those that it `extends`."""

    def resolved(name: str, chain: tuple[str, ...]) -> SourceValue:
        process = Section(processes.take(name), f"{name}.")
        if not (base := process.text("extends")):
            return processes.take(name)
        if base not in processes.nodes:
            raise process.error("extends", f"no process is named '{base}'")
        _check_chain(process, chain, base)
        return _merged(resolved(base, (*chain, base)), processes.take(name))

    return {name: resolved(name, (name,)) for name in processes.nodes}


def _check_chain(section: Section, chain: tuple[str, ...], base: str) -> None:
    if base in chain:
        raise section.error("extends", f"is circular: {' -> '.join((*chain, base))}")
    if len(chain) > _MOST_EXTENDED:
        raise section.error("extends", f"goes deeper than the limit of {_MOST_EXTENDED}")


def _read(path: str, draft: Draft, chain: tuple[str, ...]) -> SourceValue:
    node = _parse(path)
    top = Section(node)
    if chain:
        node = _from_folder(top, os.path.dirname(path))
    if not (written := top.text("extends")):
        return node
    base = os.path.join(os.path.dirname(path), written)
    if "\0" in base:
        raise top.error("extends", "cannot follow a variable; write the path itself")
    if not os.path.isfile(base := os.path.relpath(base)):
        raise top.error("extends", f"{base} does not exist")
    chain = (*chain, os.path.relpath(path))
    _check_chain(top, chain, base)
    draft.sources.append(base)
    return _merged(_read(base, draft, chain), node)


def _parse(path: str) -> SourceValue:
    text = read_source(path)
    if re.search(_NO_EXPANSION, text):
        return parse_yaml(text, path)
    variables: dict[str, str] = {}

    def hidden(found: re.Match[str]) -> str:
        if not found[0].startswith("${"):
            return found[0][1]
        if re.fullmatch(r"\$\{\d\w*\}", found[0]):  # no shell sets such a variable
            return ""
        # To envsubst, `:+`, `:?`, `:=` and `=` all give a default.
        written = re.sub(r"(\$\{\w+)(?::[+?=]|=)", r"\1:-", found[0]).replace("$$", "$")
        variables[mark := f"{_OPEN}{len(variables)}{_CLOSE}"] = reference(written)
        return mark

    def restored(scalar: str) -> str:
        return re.sub(f"{_OPEN}[0-9]+{_CLOSE}", lambda x: variables.get(x[0], x[0]), scalar)

    return parse_yaml(re.sub(_SUBSTITUTED, hidden, text), path, restored)


def _from_folder(top: Section, folder: str) -> SourceValue:
    """The processes of an extended file run from that file's folder."""
    processes = top.section("processes")
    moved = {}
    for name in processes.nodes:
        process = processes.section(name)
        if not (written := process.text("working_dir")).startswith("\0"):
            written = os.path.join(folder, written).rstrip("/") or written
        cwd = SourceValue(written, process.place_of("working_dir"))
        moved[name] = SourceValue(process.nodes | {"working_dir": cwd}, process.place)
    return SourceValue(top.nodes | {"processes": SourceValue(moved, processes.place)}, top.place)


def _merged(
    earlier: SourceValue, later: SourceValue, key: str = "", parent: str = ""
) -> SourceValue:
    old, new = earlier.value, later.value
    if isinstance(old, dict) and isinstance(new, dict):
        both = {name: _merged(old[name], new[name], name, key) for name in old.keys() & new.keys()}
        return SourceValue(old | new | both, later.place)
    if isinstance(old, list) and isinstance(new, list) and key not in ("namespace", "paths"):
        return SourceValue(old + new, later.place)
    # process-compose cannot tell these from a key that was left out.
    is_zero = new in ("0", "false") and key != "is_disabled" and parent != "vars"
    return earlier if is_zero or not new else later
