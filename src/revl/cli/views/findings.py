"""Shows verify's findings."""

from collections.abc import Iterator
from typing import Any

from revl.cli.views.text import Painter, counted, visible
from revl.manifest.model import Manifest
from revl.manifest.syntax.errors import format_key
from revl.manifest.syntax.files import shown_path
from revl.verify.findings import Edit, Finding, Findings


def verdict_document(verdict: Findings, manifest: Manifest) -> dict[str, Any]:
    def described(edit: Edit) -> dict[str, Any]:
        return {**edit._asdict(), "file": _file_of(edit, manifest)}

    findings = [
        {**one._asdict(), "advice": one.is_advice, "fix": list(map(described, one.fix))}
        for one in verdict.findings
    ]
    return {
        "findings": findings,
        "seed": verdict.seed,
        "boots": verdict.boots,
        "left_out": verdict.left_out,
        "error": verdict.error or None,
    }


def verdict_lines(
    verdict: Findings, manifest: Manifest, replay: str, paint: Painter
) -> Iterator[str]:
    for finding in verdict.findings:
        yield from _finding_lines(finding, manifest, paint)
    for reason in verdict.left_out:
        yield f"{paint('note:', 'yellow')} {visible(reason)}"
    problems = sum(not finding.is_advice for finding in verdict.findings)
    boots = f" in {counted(verdict.boots, 'boot')}" if verdict.boots else ""
    if problems:
        yield f"{counted(problems, 'problem')} found{boots}." + f" To replay: {replay}" * bool(
            boots
        )
    elif not verdict.error:
        yield f"No problems found{boots}, with seed {verdict.seed}."


def _finding_lines(finding: Finding, manifest: Manifest, paint: Painter) -> Iterator[str]:
    title = f"{finding.kind} (advice):" if finding.is_advice else f"{finding.kind}:"
    yield f"{paint(title, 'yellow' if finding.is_advice else 'red')} {visible(finding.summary)}"
    yield from (f"  {visible(line)}" for line in finding.evidence)
    for edit in finding.fix:
        instead = f", in place of `commutes` on {edit.replaces}" if edit.replaces else ""
        file = _file_of(edit, manifest)
        where = f" of {visible(shown_path(file))}" if manifest.files or manifest.overrides else ""
        yield f"  fix, in {_table_of(edit, manifest)}{where}{instead}:"
        yield f"    {paint(visible(edit.line), 'green')}"
    yield ""


def _file_of(edit: Edit, manifest: Manifest) -> str:
    """An edit of the manifest would have no effect on a key that a local file sets."""
    word = edit.line.partition(" ")[0] if edit.step is None else "step"
    key = ("component", edit.component, word)
    local = [one.file for one in manifest.overrides if one.key[:3] == key]
    return local[-1] if local else manifest.file_of(edit.component)


def _table_of(edit: Edit, manifest: Manifest) -> str:
    table = format_key(("component", edit.component))
    if edit.step is None:
        return f"[{table}]"
    name = manifest.components[edit.component].steps[edit.step].name
    which = f"named {name}" if name else f"at position {edit.step}, counting from 0"
    return f"the [[{table}.step]] {which}"
