"""A built-in server whose `data` folder is deleted while it runs, as by `git clean -fdx`."""

import glob
import shutil

import pytest
from sandbox import require


@pytest.mark.parametrize("kind", ["redis", "postgres"])
def test_status_and_boot_name_the_folder_and_their_advice_works(box, kind):
    programs = {
        "redis": shutil.which("redis-server"),
        "postgres": glob.glob("/usr/lib/postgresql/*"),
    }
    require(programs[kind], f"{kind} is not installed")
    # Redis does not exit while it cannot save.
    keys = f'use = "{kind}"\nwith = {{ data = ".data/db" }}\nstop_timeout = 0.5'
    box.write(f"[component.db]\n{keys}").revl("boot")
    try:
        shutil.rmtree(box.folder / ".data")
        status = box.revl("status", code=1).stdout
        assert "degraded" in status
        for text in (
            status,
            box.revl("boot", code=1).stderr,
            box.revl("boot", "--dry-run", code=1).stderr,
        ):
            assert f"{box.folder}/.data/db" in text and "`revl teardown db`" in text
        box.revl("teardown", "db")
        box.revl("boot")
        assert box.status().state == "up"
    finally:
        box.revl("teardown")
