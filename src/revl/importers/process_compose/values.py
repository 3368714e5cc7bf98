"""process-compose's values, with their templates rendered and their variables left for the boot."""

import re
import shlex
from collections.abc import Collection, Mapping
from types import MappingProxyType

from revl.host.process.shell import plain_words
from revl.importers.process_compose.go_templates import render
from revl.importers.references import (
    REFERENCE,
    Command,
    as_template,
    has_references,
    referenced_names,
    rewritten,
    shown,
)
from revl.importers.source import Section
from revl.manifest.syntax.values import IDENTIFIER

_WITH_DEFAULT = rf"\$\{{({IDENTIFIER})(?::?-(.*))?\}}"
_SHELL_QUOTES = rf"""(?s){REFERENCE}|\\[^\0]|(?<!\S)#[^\n]*|"(?:\\.|[^"\\])*"|('[^']*')"""


class ComposeSection(Section):
    """An inner section inherits these from its process, and a process from the top level."""

    shell: tuple[str, str] = ("bash", "-c")
    template_values: Mapping[str, str] = MappingProxyType({})
    set_by_file: Collection[str] = ()  # variables that `environment` gives another value

    def setting(self, key: str, default: str = "") -> str:
        text = self.text(key, default)
        if not has_references(text):
            return text
        value = rewritten(text, str, _default_of) or default
        self.note(key, f"cannot follow {shown(text)}, and is fixed at {value or 'nothing'}")
        return value

    def rendered(self, key: str, text: str | None = None) -> str:
        text = self.text(key) if text is None else text
        try:
            return render(text, self.template_values)
        except ValueError as error:
            self.note(key, f"must be rewritten, as it still holds {error}")
            return text

    def template(self, key: str, text: str, own_name: str = "") -> str:
        """For a key of the manifest that expands ${NAME}."""

        def converted(written: str) -> str:
            if not (found := re.fullmatch(_WITH_DEFAULT, written)):
                self.note(key, f"revl cannot compute {written}, and takes the plain value")
                return f"${{{referenced_names(f'{chr(0)}{written}')[0]}:-}}"
            default = re.sub(rf"\$\{{({IDENTIFIER})\}}", r"${\1:-}", found[2] or "")
            return f"${{{found[1]}:-{default}}}"

        self._check_shadowed(key, text, own_name)
        return as_template(text, converted)

    def command(self, key: str, text: str) -> Command:
        """The shell fills in the variables that process-compose put into the text."""

        def outside_quotes(found: re.Match[str]) -> str:
            return rewritten(found[0], str, "'\"{}\"'".format) if found[1] else found[0]

        self._check_shadowed(key, text)
        line = shown(re.sub(_SHELL_QUOTES, outside_quotes, text))
        needs_no_shell = self.shell == ("bash", "-c") and plain_words(line)
        return line if needs_no_shell else [*self.shell, line]

    def environment(self) -> dict[str, str]:
        pairs = [entry.partition("=") for entry in self.texts("environment")]
        for name, equals, _ in pairs:
            if not (name and equals) or has_references(name):
                self.note("environment", f"{shlex.quote(name)} is no NAME=value, and is left out")
        return {k: value for k, equals, value in pairs if k and equals and not has_references(k)}

    def _check_shadowed(self, key: str, text: str, own_name: str = "") -> None:
        for name in referenced_names(text):
            if name in self.set_by_file and name != own_name:
                self.note(key, f"${name} now has its value from `environment`, not from outside")


def _default_of(written: str) -> str:
    found = re.fullmatch(_WITH_DEFAULT, written)
    return found[2] if found and found[2] and "$" not in found[2] else ""
