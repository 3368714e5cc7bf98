"""Lets a test that runs as root use revl as an ordinary user."""

import os
import subprocess

import pytest

NOBODY = 65534


def become_ordinary(box):
    """Gives the sandbox away, and has its `revl` run as that user from here on."""
    if os.geteuid():
        pytest.skip("the other tests already run as an ordinary user")
    # Leave to read lets that user run an interpreter that is installed in root's home.
    may_read = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    as_nobody = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *may_read]
    if subprocess.run([*as_nobody, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not allow setpriv to keep a capability")
    subprocess.run(["chown", "-R", str(NOBODY), box.base], check=True)
    start = box.start
    box.start = lambda *words, **options: start(*words, program=[*as_nobody, "revl"], **options)
