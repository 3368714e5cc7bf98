"""Servers from conda-forge: the first boot, and what a version costs each later one."""

import shutil
import statistics

import by_hand
from measuring import interleaved, ratios, show, timed
from sandbox import REVL, scratch

MANIFEST = """
[component.db]
use = "postgres@17"
[component.redis]
use = "redis@8"
[component.mail]
use = "mailpit@1"
"""
# It starts the three at once, and polls every 10 ms.
SCRIPT = """
set -e
micromamba create -qy -p "$PWD/env" -c conda-forge {specs}
PATH=$PWD/env/bin:$PATH
redis-server --bind 127.0.0.1 --port {redis} --save '' > redis.log 2>&1 &
mailpit --smtp 127.0.0.1:{smtp} --listen 127.0.0.1:{web} --disable-version-check > mail.log 2>&1 &
({initialise} && {serve}) > db.log 2>&1 &
for port in {redis} {smtp}; do
    until true 2> /dev/null < /dev/tcp/127.0.0.1/$port; do sleep 0.01; done
done
until {is_ready}; do sleep 0.01; done
"""


def _online(box):
    del box.env["REVL_OFFLINE"]
    return box


def _by_script(specs):
    with scratch() as box:
        box.env |= by_hand.database_variables()
        box.env |= {"MAMBA_ROOT_PREFIX": str(box.base / "mamba"), "HOME": str(box.base)}
        ports = {name: by_hand.free_port() for name in ("redis", "smtp", "web")}
        commands = {
            "initialise": by_hand.INITIALISE,
            "serve": by_hand.SERVE,
            "is_ready": by_hand.IS_READY,
        }
        commands = {k: v.replace(f"{by_hand.BIN}/", "") for k, v in commands.items()}
        script = SCRIPT.format(specs=specs, **ports, **commands)
        return timed(box, ["bash", "-c", script])


def _by_revl(lock):
    with scratch() as box:
        _online(box).write(MANIFEST).write(lock, "revl.lock")
        seconds = timed(box, [*REVL, "boot", "--locked"])
        box.revl("teardown")
        return seconds


def bench_fetch(rounds):
    if not shutil.which("micromamba"):
        print("skipped, as micromamba is not installed")
        return
    with scratch() as box:
        versions = _online(box).write(MANIFEST).json("lock")["versions"]
        lock = (box.folder / "revl.lock").read_text()
    specs = " ".join(f"{spec.partition('=')[0]}={version}" for spec, version in versions.items())
    seconds = interleaved(rounds, lambda: {"revl": _by_revl(lock), "script": _by_script(specs)})
    show(f"{specs}, with nothing cached (s)", **seconds, **ratios(seconds, ("revl", "script")))


def bench_pinned(rounds):
    """Both run the same program: the bare `use` finds the fetched one on its PATH."""
    with scratch() as pinned, scratch() as bare:
        _online(pinned).write('[component.db]\nuse = "postgres@17"').revl("boot")
        bare.env["PATH"] = f"{pinned.record('db').instance.package_folder}/bin:{bare.env['PATH']}"
        bare.write('[component.db]\nuse = "postgres"').revl("boot")
        for title, is_down in (("An unchanged boot", False), ("A boot from down", True)):
            samples = {pinned: [], bare: []}
            for number in range(rounds * 20):
                for box in (pinned, bare) if number % 2 else (bare, pinned):
                    if is_down:
                        box.revl("teardown")
                    samples[box].append(1000 * timed(box, [*REVL, "boot"]))
            show(
                f"{title} (ms)",
                with_a_version=statistics.median(samples[pinned]),
                without=statistics.median(samples[bare]),
                added=statistics.median(a - b for a, b in zip(*samples.values(), strict=True)),
            )
        for box in (pinned, bare):
            box.revl("teardown")
