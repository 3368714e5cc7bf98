import fcntl
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

pytest.register_assert_rewrite("sandbox")

from sandbox import REVL, Sandbox, scratch  # noqa: E402

# `nohup` and `&` ignore these, and the commands under test would inherit that.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture
def box(tmp_path):
    sandbox = Sandbox(tmp_path)
    yield sandbox
    sandbox.close()


@pytest.fixture
def open_box():
    """One that other users can enter, as pytest's own folders are private."""
    with scratch() as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def shared_caches():
    """For the packages that a run fetches. The last of its workers to end removes it."""
    run = os.environ.get("PYTEST_XDIST_TESTRUNUID") or os.getpid()
    folder = Path(f"/tmp/revl-test-packages.{run}")
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)
    held = os.open(folder, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_SH)
    yield folder
    fcntl.flock(held, fcntl.LOCK_UN)
    with suppress(BlockingIOError):
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(folder, ignore_errors=True)
    os.close(held)


@pytest.fixture
def container():
    """The `revl` command as PID 1 of a new pid namespace."""
    unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not allow a pid namespace")
    return [*unshare, *REVL]


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param
