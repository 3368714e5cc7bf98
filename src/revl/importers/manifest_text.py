"""A draft as TOML, which is loaded as a manifest before anyone gets it."""

import os
import tempfile
import textwrap
from typing import Any

import tomlkit
from tomlkit.items import Item

from revl.core.errors import RevlError
from revl.host.output.lines import visible
from revl.importers.draft import Draft, Note, Table, in_order
from revl.importers.references import shown
from revl.manifest.loader import load_manifest
from revl.manifest.syntax.errors import FileError, ManifestError, format_key

_WIDTH = 100
_FIRST_KEYS = ("description", "autostart", "needs", "after", "replicas", "cwd", "up", "down", "run")


def checked_text(draft: Draft) -> str:
    text = _render(draft)
    caller = {name: "1" for table in draft.tables for name in table.required} | dict(os.environ)
    if not os.access(".", os.W_OK):
        raise RevlError(f"cannot write a manifest in {os.getcwd()}: the folder is read-only")
    # In this folder, so that the env files are the real ones.
    with tempfile.NamedTemporaryFile(prefix=".revl-init-", suffix=".toml", dir=".") as file:
        file.write(text.encode())
        file.flush()
        try:
            load_manifest(os.path.abspath(file.name), caller)
        except ManifestError as refusal:
            raise ManifestError([_in_source(draft, one) for one in refusal.errors]) from None
    return text


def _in_source(draft: Draft, error: FileError) -> FileError:
    place = draft.top.place
    for name, table in draft.components.items():
        if f"{error.key}.".startswith(f"{format_key(('component', name))}."):
            place = table.place
    return FileError(place.file, place.line, error.key, f"cannot be converted: {error.cause}")


def _render(draft: Draft) -> str:
    document = tomlkit.document()
    heading = f"Converted from {', '.join(draft.sources)}. `revl plan` checks this file."
    _comment(document, f"{heading} {draft.advice}")
    seen: set[Note] = set()
    if draft.top.keys or draft.top.notes:
        document.add(tomlkit.nl())
        _fill(document, draft.top, seen)
    components = tomlkit.table(is_super_table=True)
    for name, table in draft.components.items():
        components.add(name, _fill(tomlkit.table(), table, seen))
    document.add("component", components)
    return tomlkit.dumps(document)


def _fill(container: Any, table: Table, seen: set[Note]) -> Any:
    for note in in_order(table.notes):
        if note not in seen:
            seen.add(note)
            _comment(container, str(note))
    for key in dict.fromkeys([*(one for one in _FIRST_KEYS if one in table.keys), *table.keys]):
        if (value := table.keys[key]) in ([], {}):
            continue
        if isinstance(value, dict) and len(f"{key} = {_item(value).as_string()}") > _WIDTH:
            for inner, one in value.items():
                container.append(tomlkit.key([key, inner]), _item(one))
        else:
            container.add(key, _item(value))
    return container


def _comment(container: Any, text: str) -> None:
    wrapped = textwrap.wrap(
        visible(shown(text)), _WIDTH - 2, subsequent_indent="  ", break_on_hyphens=False
    )
    for line in wrapped:
        container.add(tomlkit.comment(line))


def _item(value: Any) -> Item:
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _item(one) for key, one in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_item, value))
        return array
    if isinstance(value, str) and value.replace("\n", "").isprintable():
        # TOML drops a line break that directly follows the quotes.
        if "\n" in value and value[0] != "\n" and "'''" not in value and value[-1] != "'":
            return tomlkit.string(value, literal=True, multiline=True)
        if {'"', "\\"} & set(value) and not {"'", "\n"} & set(value):
            return tomlkit.string(value, literal=True)
    item: Item = tomlkit.item(value)
    return item
