"""A quick sample of the trials of lasting data. `data_trials.py` runs a thousand."""

import subprocess
import sys
from pathlib import Path

from postgres_rows import is_installed
from sandbox import require


def test_no_row_is_lost():
    require(is_installed(), "PostgreSQL or its library is not installed")
    trials = Path(__file__).with_name("data_trials.py")
    command = [sys.executable, trials, "--count", "4", "--jobs", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.startswith("4 sequences, 0 failed"), done.stdout + done.stderr
