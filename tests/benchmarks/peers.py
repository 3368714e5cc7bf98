"""What revl is compared with, installed on first use."""

import json
import subprocess
import sys
from pathlib import Path

from sandbox import ROOT

FIRST_RELEASE = "add6ec0"
WIREIT = "wireit@0.15"
PYTEST_POSTGRESQL = "pytest-postgresql==11.*"
folder = Path()  # which run.py sets


def _install(name, *commands):
    place = folder / name
    if not (place / "installed").exists():
        place.mkdir(parents=True, exist_ok=True)
        for command in commands:
            subprocess.run(command, cwd=place, check=True, stdout=subprocess.DEVNULL)
        (place / "installed").touch()
    return place


def first_release():
    """The command of revl 0.1.0."""
    archive = ["git", "-C", ROOT, "archive", "--prefix=source/", FIRST_RELEASE]
    place = _install(
        "0.1.0",
        [*archive, "-o", folder / "0.1.0/source.tar"],
        ["tar", "xf", "source.tar"],
        [sys.executable, "-m", "venv", "venv"],
        ["venv/bin/pip", "install", "-q", "./source"],
    )
    return [place / "venv/bin/revl"]


def pytest_postgresql():
    """A folder for PYTHONPATH, which also has the driver."""
    packages = [PYTEST_POSTGRESQL, "psycopg[binary]"]
    return _install(
        "pytest-postgresql", [sys.executable, "-m", "pip", "install", "-qt.", *packages]
    )


def service(command, line, needs):
    ready = {"readyWhen": {"lineMatches": line}}
    return {"command": command, "service": ready, "dependencies": needs}


def wireit(box, scripts, name):
    """Writes package.json. Returns the documented command for a script, and one that avoids npm."""
    place = _install("wireit", ["npm", "install", "--prefix", ".", WIREIT])
    (box.folder / "node_modules").symlink_to(place / "node_modules")
    package = {"scripts": dict.fromkeys(scripts, "wireit"), "wireit": scripts}
    box.write(json.dumps(package), "package.json")
    box.env |= {"WIREIT_CACHE": "local", "npm_config_update_notifier": "false"}
    as_npm = [f"npm_lifecycle_event={name}", "npm_config_user_agent=npm/10"]
    return {
        "wireit": ["npm", "run", "--silent", name],
        "wireit_without_npm": ["env", *as_npm, "node_modules/.bin/wireit"],
    }
