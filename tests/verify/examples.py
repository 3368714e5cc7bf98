"""Verifies each example, and then the web stack without each of its needs in turn.

python tests/verify/examples.py
"""

import json
import re
import sys
import time
import tomllib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from sandbox import EXAMPLES, free_port, scratch


def verify(example, text):
    """Its exit code, and what it said."""
    with scratch() as box:
        began = time.monotonic()
        box.copy_example(example)
        port = str(free_port())
        client = box.write(text).start("verify", "--yes", "-q", "--json", env={"PORT": port})
        stdout, stderr = client.communicate()
        box.assert_nothing_left()
    verdict = json.loads(stdout) if stdout else {"findings": [], "error": stderr.split("\n")[0]}
    said = [f"{one['kind']} {' '.join(one['involves'])}" for one in verdict["findings"]]
    said += filter(None, [verdict["error"]])
    return client.returncode, f"{time.monotonic() - began:5.1f}s  {'; '.join(said) or 'clean'}"


def main():
    has_failed = False
    for path in sorted(EXAMPLES.glob("*/revl.toml")):
        code, said = verify(path.parent.name, path.read_text())
        has_failed |= bool(code)
        print(f"{path.parent.name:<42} {said}", flush=True)
    text = (EXAMPLES / "web-stack/revl.toml").read_text()
    for name, table in tomllib.loads(text)["component"].items():
        for need in table.get("needs", ()):
            rest = json.dumps([other for other in table["needs"] if other != need])
            without = re.sub(rf"(\[component\.{name}\]\nneeds = ).*", rf"\1{rest}", text)
            assert without != text
            print(f"{f'{name} without {need}':<42} {verify('web-stack', without)[1]}", flush=True)
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
