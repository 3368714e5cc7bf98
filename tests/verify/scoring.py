"""Scores `revl verify` on manifests that each have one planted fault.

    python tests/verify/scoring.py [FILE...]

A file's first line names its finding. A line that ends in `#bug` is only in the faulty manifest,
and one that starts with `#fix` is only in its repaired twin.
"""

import json
import re
import sys
import tomllib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from sandbox import scratch

HERE = Path(__file__).parent
CORPUS = sorted(HERE.glob("*/*.toml"))


def planted(path):
    kind, *names = path.read_text().partition("\n")[0].removeprefix("# finds:").split()
    return [(kind, sorted(names))]


def twin(path):
    return re.sub(r"^#fix |^.*#bug\n", "", path.read_text(), flags=re.MULTILINE)


def verdict_on(box, text, *options, **settings):
    """Also holds verify to its exit code, and to leaving nothing."""
    result = box.write(text).revl("verify", "--yes", "--json", *options, code=None, **settings)
    verdict = json.loads(result.stdout)
    has_faults = any(one["kind"] != "unused-need" for one in verdict["findings"])
    assert result.returncode == (has_faults or bool(verdict["error"])), result.stderr
    box.assert_nothing_left()
    return verdict


def found(verdict):
    return [(one["kind"], sorted(one["involves"])) for one in verdict["findings"]]


def with_fixes(text, verdict):
    document = tomllib.loads(text)
    for edit in (edit for finding in verdict["findings"] for edit in finding["fix"]):
        table = document["component"][edit["component"]]
        table = table if edit["step"] is None else table["step"][edit["step"]]
        table.update(tomllib.loads(edit["line"]))
        if edit["replaces"]:
            table["commutes"].remove(edit["replaces"])
    return "\n".join(f"{key} = {_inline(value)}" for key, value in document.items())


def _inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_inline(v)}" for k, v in value.items()) + "}"
    return f"[{', '.join(map(_inline, value))}]" if isinstance(value, list) else json.dumps(value)


def _afresh(text):
    with scratch() as box:
        try:
            return verdict_on(box, text)
        except AssertionError as error:
            return {"findings": [], "error": f"it did not end as it should {error}"}


def main(paths):
    scores = {"found": 0, "twins clean": 0, "clean with the suggested fix": 0}
    for path in paths:
        faulty = _afresh(path.read_text())
        verdicts = (faulty, _afresh(twin(path)), _afresh(with_fixes(path.read_text(), faulty)))
        misses = []
        for score, verdict, wanted in zip(scores, verdicts, (planted(path), [], []), strict=True):
            is_right = found(verdict) == wanted and not verdict["error"]
            scores[score] += is_right
            misses += [] if is_right else [f"not {score}: {verdict['error'] or found(verdict)}"]
        print(f"{path.stem:<36} {'; '.join(misses) or 'ok'}", flush=True)
    print(", ".join(f"{count} of {len(paths)} {score}" for score, count in scores.items()))
    return min(scores["found"], scores["twins clean"]) < len(paths)


if __name__ == "__main__":
    sys.exit(main([Path(name) for name in sys.argv[1:]] or CORPUS))
