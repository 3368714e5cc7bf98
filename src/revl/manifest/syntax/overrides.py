"""Merges a local file into a manifest: tables key by key, and anything else replaces."""

from collections.abc import Collection
from typing import Any, NamedTuple

from revl.manifest.syntax.errors import ErrorList, Key, SourceFile
from revl.manifest.syntax.rules import PROBE_COMPANIONS, PROBES

# Without one of these, a table was meant to override a component, and not to declare one.
_DECLARING = ("run", "up", "step", "use", "ready", "needs")


class Overrides(NamedTuple):
    path: str
    file: SourceFile
    errors: ErrorList
    noted: dict[Key, str]  # gets the path, for each key that the file sets

    def merge(self, table: dict[str, Any], local: dict[str, Any], key: Key) -> None:
        for word, value in local.items():
            at = (*key, word)
            if isinstance(value, dict) and word not in table:
                table[word] = {}
                self.errors.attribute(at, self.file)
            if isinstance(value, dict) and isinstance(table[word], dict):
                self._drop_other_probe(table[word], value, at)
                self.merge(table[word], value, at)
                continue
            self._forget(table.get(word), at)
            table[word], self.noted[at] = value, self.path
            self.errors.attribute(at, self.file)

    def merge_components(
        self, components: dict[str, Any], local: dict[str, Any], ours: Collection[str]
    ) -> dict[str, Any]:
        """Into those that are `ours`. Returns the tables that declare new components."""
        added = {}
        for name, table in local.items():
            key = ("component", name)
            if name in ours:
                self.merge(components, {name: table}, ("component",))
            elif isinstance(table, dict) and not any(word in table for word in _DECLARING):
                cause = f"there is no such component to override{self.errors.suggest(name, ours)}"
                self.errors.add_located([self.errors.located(self.file, key, cause)])
            else:
                added[name] = table
        return added

    def _drop_other_probe(self, table: dict[str, Any], local: dict[str, Any], key: Key) -> None:
        """A table takes one probe, and TOML has no way to delete the earlier one."""
        kinds = PROBES.get(str(key[-1]), ()) if len(key) == 3 and key[0] == "component" else ()
        if any(kind in local for kind in kinds):
            for word in (*kinds, *PROBE_COMPANIONS):
                if not any(kept in local for kept in PROBE_COMPANIONS.get(word, (word,))):
                    self._forget(table.pop(word, None), (*key, word))

    def _forget(self, value: Any, key: Key) -> None:
        """That another local file had set this, or a part of it."""
        for word, item in value.items() if isinstance(value, dict) else ():
            self._forget(item, (*key, word))
        self.noted.pop(key, None)
        self.errors.forget(key)
