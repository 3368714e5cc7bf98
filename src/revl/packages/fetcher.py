"""Solves and installs one set of packages with py-rattler. `jobs.py` says how it is run.

py-rattler is slow to load, and may crash as Python exits, so it has a process of its own.
"""

import asyncio
import fcntl
import json
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any, NoReturn

import rattler
from rattler.exceptions import SolverError

from revl.core.errors import RevlError, message_of
from revl.host.files.file_trees import remove_tree
from revl.host.files.folder_swap import draft_of
from revl.host.files.tree_copy import size_of_tree
from revl.packages import lock_file
from revl.packages.jobs import Job, Unavailable, check_online
from revl.packages.lock_file import CHANNEL, Files, PackageFile, name_in, specs_in, version_in
from revl.packages.store import NOTE, Store, read_set

# The oldest systems that a lock is made for. They are fixed, so that it suits a whole team.
_SYSTEMS = {
    "linux": {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"},
    "osx": {"__unix": "0", "__osx": "13.0"},
}
_SECONDS_BETWEEN_REPORTS = 1.0
# py-rattler would wait for ever, and it reports no progress on the channel's index.
_SECONDS_OF_SILENCE = 60
_SECONDS_FOR_AN_INDEX = 300
_NETWORK_FAILURE = "sending request|connect|dns|timed out|HTTP status|error decoding"
_SET_BY_A_SHELL = ("PATH", "PWD", "OLDPWD", "SHLVL", "_", "CONDA_PREFIX")


def _say(**message: object) -> None:
    print(json.dumps(message), flush=True)


def _channel() -> rattler.Channel:
    return rattler.Channel(os.environ.get("REVL_CHANNEL") or CHANNEL)


def _cause(error: BaseException) -> str:
    """A mirror's URL may hold a password."""
    lines = (x for x in map(str.strip, str(error).splitlines()) if x not in ("", "Caused by:"))
    text = re.sub(r"://[^/@\s]*@", "://", "; ".join(lines))
    return re.sub(r"(?<=/t/)[^/\s]+", "***", text)


async def _solve(job: Job, store: Store) -> Files:
    check_online(job.key, os.environ)
    _say(progress=f"choosing the packages of {job.key}")
    system = _SYSTEMS.get(job.platform.partition("-")[0], {}).items()
    specs, gateway = specs_in(job.key), rattler.Gateway(Path(store.folder, "channel"))
    arguments: dict[str, Any] = {
        "gateway": gateway,
        "platforms": [job.platform, "noarch"],
        "virtual_packages": [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in system
        ],
    }
    kept = [f"{name} =={version}" for name, version in job.versions.items()]
    asked = [spec for spec in kept if name_in(spec) in map(name_in, specs)]
    for constraints in (kept, asked, None) if kept else (None,):
        try:
            solving = rattler.solve([_channel()], specs, constraints=constraints, **arguments)
            records = await asyncio.wait_for(solving, _SECONDS_FOR_AN_INDEX)
        except TimeoutError:
            raise Unavailable(f"{CHANNEL} gave no index for {_SECONDS_FOR_AN_INDEX}s") from None
        except SolverError as error:
            failure = error
            continue
        except Exception as error:  # its errors have no common class
            raise Unavailable(
                f"{CHANNEL} is out of reach, for {job.key}: {_cause(error)}"
            ) from None
        if lacking := set(map(name_in, specs)) - {one.name.normalized for one in records}:
            raise Unavailable(f"{CHANNEL} has no package named '{min(lacking)}'")  # a virtual one
        if unsummed := [one.file_name for one in records if not one.sha256]:
            raise RevlError(f"the channel has no SHA-256 for {unsummed[0]}")
        found = (
            PackageFile(f"{x.subdir}/{x.file_name}", (x.sha256 or b"").hex(), x.size or 0)
            for x in records
        )
        return lock_file.checked_files(sorted(found))
    raise Unavailable(await _why_unsolved(job, gateway, failure))


async def _builds_of(
    name: str, platform: str, gateway: rattler.Gateway
) -> list[rattler.RepoDataRecord]:
    platforms = [rattler.Subdir(platform), rattler.Subdir("noarch")]
    found = await gateway.query([_channel()], platforms, [name], recursive=False)
    return [record for part in found for record in part]


async def _why_unsolved(job: Job, gateway: rattler.Gateway, error: Exception) -> str:
    for spec in specs_in(job.key):
        name = name_in(spec)
        if not (records := await _builds_of(name, job.platform, gateway)):
            return f"{CHANNEL} has no package named '{name}' for {job.platform}"
        if not any(map(rattler.MatchSpec(spec).matches, records)):
            versions = map(str, sorted(record.version for record in records))
            newest = ", ".join({_series_of(one): one for one in versions}.values())
            series = f"its newest of each series are {newest}"
            return f"{CHANNEL} has no {spec} for {job.platform}; {series}"
    return f"{CHANNEL} has no builds of {job.key} that go together: {_cause(error)[:600]}"


def _series_of(version: str) -> str:
    """Under 10, the second number matters too, as in 8.4."""
    numbers = version.split(".")
    return ".".join(numbers[: 2 if len(numbers[0]) == 1 else 1])


class _Reporter(rattler.InstallerReporter):
    def __init__(self, job: Job, files: Files) -> None:
        self._job = job
        self._total = sum(file.size for file in files)
        self._done: dict[int, int] = {}
        self._next_report = 0.0
        self._under_way: set[int] = set()
        self._last_heard = time.monotonic()

    @property
    def has_stalled(self) -> bool:
        return bool(self._under_way) and time.monotonic() - self._last_heard > _SECONDS_OF_SILENCE

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        self._last_heard = time.monotonic()
        self._under_way.add(cache_entry)
        return cache_entry

    def on_download_completed(self, download_idx: int) -> None:
        self._under_way.discard(download_idx)

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._done[download_idx], self._last_heard = progress, time.monotonic()
        if time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + _SECONDS_BETWEEN_REPORTS
            share = f"{sum(self._done.values()) / 2**20:.1f} of {self._total / 2**20:.1f} MiB"
            _say(progress=f"downloading {self._job.key}: {share}")


def _record_of(file: PackageFile) -> rattler.RepoDataRecord:
    name, version, build = file.name_version_build
    subdir, _, file_name = file.file.partition("/")
    record = rattler.PackageRecord(
        name,
        version,
        rattler.BuildString(build),
        0,
        subdir,
        sha256=bytes.fromhex(file.sha256),
        size=file.size,
    )
    base = _channel().base_url.rstrip("/")
    return rattler.RepoDataRecord(record, file_name, f"{base}/{file.file}", base)


async def _install(job: Job, files: Files, store: Store) -> None:
    folder = store.folder_of(files)
    draft = draft_of(folder)
    if os.path.exists(draft):
        _say(progress=f"waiting for another stack to install {job.key}")
    with store.locked("downloads", fcntl.LOCK_SH), store.locked(folder):
        if read_set(folder):  # another stack has just installed it
            return
        check_online(job.key, os.environ)
        for path in (draft, folder, store.downloads_of(folder)):
            remove_tree(path)
        try:
            await _link(job, files, store, draft, folder)
            asked = [f"{name_in(x)} {version_in(files, name_in(x))}" for x in specs_in(job.key)]
            Path(draft, NOTE).write_text(
                json.dumps([asked, _activated(draft, folder), size_of_tree(draft)])
            )
            os.rename(draft, folder)
        finally:
            remove_tree(draft)


async def _link(job: Job, files: Files, store: Store, draft: str, folder: str) -> None:
    # An install locks the first folder until it ends, so each set has its own. The rest are read.
    caches = [store.downloads_of(one) for one in (folder, *(x.folder for x in store.sets()))]
    os.makedirs(caches[0], exist_ok=True)
    reporter = _Reporter(job, files)  # type: ignore[abstract]  # its other methods do nothing
    install = asyncio.ensure_future(
        rattler.install(
            [_record_of(file) for file in files],
            draft,
            package_cache=rattler.PackageCache.new_layered(list(filter(os.path.isdir, caches))),
            alternative_target_prefix=folder,
            execute_link_scripts=False,
            show_progress=False,
            reporter=reporter,
        )
    )
    while not install.done():
        if reporter.has_stalled:
            raise Unavailable(f"the download of {job.key} got nothing for {_SECONDS_OF_SILENCE}s")
        await asyncio.wait([install], timeout=_SECONDS_BETWEEN_REPORTS)
    try:
        install.result()
    except Exception as error:
        cause = _cause(error)
        if re.search("hash|sha256|checksum", cause, re.IGNORECASE):
            raise RevlError(
                f"a file of {job.key} is not the one that was locked, and was refused: {cause}"
            ) from None
        failure = Unavailable if re.search(_NETWORK_FAILURE, cause) else RevlError
        raise failure(f"{job.key} could not be installed: {cause}") from None


def _activated(draft: str, folder: str) -> dict[str, str]:
    """The variables that its packages set for a user who has none."""
    variables: dict[str, str] = {}
    for file in sorted(Path(draft, "etc/conda/env_vars.d").glob("*.json")):
        variables |= json.loads(file.read_text())
    if scripts := sorted(Path(draft, "etc/conda/activate.d").glob("*.sh")):
        activate = 'for script; do . "$script" >&2; done; exec env -0'
        printed = subprocess.run(
            ["/bin/sh", "-c", activate, "activate", *scripts],
            executable="/bin/bash" if os.path.exists("/bin/bash") else None,
            env={"CONDA_PREFIX": draft, "PATH": f"{draft}/bin:{os.defpath}"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        ).stdout
        variables |= dict(os.fsdecode(line).partition("=")[::2] for line in printed.split(b"\0"))
    return {
        name: value.replace(draft, folder)
        for name, value in variables.items()
        if value and name not in _SET_BY_A_SHELL and not re.search("BACKUP|^_?CONDA_", name)
    }


async def _do(job: Job) -> Files:
    store = Store(job.cache_root)
    store.create()
    files: Files | None = [PackageFile(*fields) for fields in job.files] if job.files else None
    if job.only_lists:
        gateway = rattler.Gateway(Path(store.folder, "channel"))
        records = await _builds_of(job.key, job.platform, gateway)
        store.note_versions(job.key, sorted({str(record.version) for record in records}))
        return []
    if not job.installs:
        return await _solve(job, store)
    if files is None:
        with store.locked(job.key):
            if not (files := store.pinned(job.key)):
                store.pin(job.key, files := await _solve(job, store))
    store.sweep()
    await _install(job, files, store)
    return files


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def main() -> NoReturn:
    os.umask(0o022)  # a server may run as another user
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    try:
        _say(files=asyncio.new_event_loop().run_until_complete(_do(Job(*json.loads(sys.argv[1])))))
    except Exception as error:
        _say(error=message_of(error), is_unavailable=isinstance(error, Unavailable))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
