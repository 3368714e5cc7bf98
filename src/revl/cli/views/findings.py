"""Shows verify's findings."""

from collections.abc import Iterator
from typing import Any

from revl.cli.views.text import Painter, counted, visible
from revl.manifest.model import Manifest
from revl.manifest.syntax.errors import format_key
from revl.manifest.syntax.files import shown_path
from revl.verify.findings import Edit, Finding, Findings


def findings_document(findings: Findings, manifest: Manifest) -> dict[str, Any]:
    def described(edit: Edit) -> dict[str, Any]:
        return {**edit._asdict(), "file": _file_of(edit, manifest)}

    documents = [
        {**one._asdict(), "advice": one.is_advice, "fix": list(map(described, one.fix))}
        for one in findings.findings
    ]
    return {
        "findings": documents,
        "seed": findings.seed,
        "boots": findings.boots,
        "left_out": findings.left_out,
        "error": findings.error or None,
    }


def findings_lines(
    findings: Findings, manifest: Manifest, replay: str, paint: Painter
) -> Iterator[str]:
    for finding in findings.findings:
        yield from _finding_lines(finding, manifest, paint)
    for reason in findings.left_out:
        yield f"{paint('note:', 'yellow')} {visible(reason)}"
    problems = sum(not finding.is_advice for finding in findings.findings)
    boots = f" in {counted(findings.boots, 'boot')}" if findings.boots else ""
    if problems:
        how_to_replay = f" To replay: {replay}" if findings.boots else ""
        yield f"{counted(problems, 'problem')} found{boots}.{how_to_replay}"
    elif not findings.error:
        yield f"No problems found{boots}, with seed {findings.seed}."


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
