import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("sandbox")

from sandbox import Sandbox  # noqa: E402


@pytest.fixture
def box(tmp_path):
    sandbox = Sandbox(tmp_path)
    yield sandbox
    sandbox.close()


@pytest.fixture
def open_box():
    """One that other users can enter, as pytest's own folders are private."""
    base = Path(tempfile.mkdtemp(prefix="revl-test.", dir="/tmp"))
    base.chmod(0o755)
    sandbox = Sandbox(base)
    yield sandbox
    try:
        sandbox.close()
    finally:
        shutil.rmtree(base)
