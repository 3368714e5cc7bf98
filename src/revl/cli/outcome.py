"""Tells how a change ended: what failed and why, what is left, and what to do next."""

import sys
from collections.abc import Sequence
from typing import Any

from revl.cli.target import Target
from revl.cli.text import Painter, complain, counted, duration, listed, safe, say
from revl.control.messages import Leftover, Report

_MOST_SHOWN = 8
_LONGEST_LINE = 400


def exit_code(report: Report, signal: int | None) -> int:
    if report.cancelled and signal:
        return 128 + signal
    return 2 if report.is_bad_usage else 0 if report.is_success else 1


def summary_of_start(report: Report) -> str:
    unchanged = len(report.unchanged)
    if not (report.started or unchanged or report.undone):
        return "Nothing to start: the manifest has no [component.NAME] table."
    if not report.started:
        gone = f"; took down {listed(report.undone)}" if report.undone else ""
        return f"Nothing to start: {counted(unchanged, 'component')} already up{gone}."
    text = f"{counted(len(report.started), 'component')} up in {duration(report.seconds)}"
    ports = [f"{name}={port}" for name, port in report.fixed.items() if name != "REVL_STACK"]
    text += f", {unchanged} unchanged." if unchanged else "."
    return text + (f" Ports: {listed(ports)}" if ports else "")


def summary_of_teardown(report: Report) -> str:
    if not report.undone:
        return "Nothing was left to take down."
    return f"{counted(len(report.undone), 'component')} down in {duration(report.seconds)}."


def show_trouble(report: Report, target: Target, is_rolled_back: bool = True) -> None:
    """Says nothing of a change that went well."""
    if report.forgotten:
        say(f"Forgotten, without running `down`: {listed(report.forgotten)}")
    for place, failure in enumerate(report.failures[:_MOST_SHOWN]):
        complain(f"{failure.name} failed: {failure.cause}")
        _show_log(failure.log if place < 2 else failure.log[-2:])
    if len(report.failures) > _MOST_SHOWN:
        complain(f"these failed too: {listed(f.name for f in report.failures[_MOST_SHOWN:])}")
    if report.cancelled:
        complain(f"cancelled by {report.cancelled}")
    if report.failures or report.cancelled:
        _show_aftermath(report, target, is_rolled_back)
    if report.left:
        _show_left(report.left, target)
    if report.error:
        complain(report.error)


def _show_log(lines: Sequence[str], indent: str = "  ") -> None:
    bar = Painter(sys.stderr)("|", "dim")
    for line in lines:
        say(f"{indent}{bar} {safe(line)[-_LONGEST_LINE:]}".rstrip())


def _show_aftermath(report: Report, target: Target, is_rolled_back: bool) -> None:
    if report.skipped:
        say(f"  skipped: {listed(report.skipped)}")
    if report.undone:
        say(f"  undone:  {listed(dict.fromkeys(report.undone))}")
    if report.lost:
        say(f"  Up before, and now down until a boot succeeds: {listed(report.lost)}")
    if not is_rolled_back:
        say(f"  What started was left as it is; `{target.command('teardown')}` undoes it.")
    if any(failure.log for failure in report.failures):
        say(f"  `{target.command('logs')}` shows all the output.")


def _show_left(left: Sequence[Leftover], target: Target) -> None:
    complain("not everything could be undone")
    ranked = sorted(left, key=lambda leftover: leftover.kind == "held back")
    for leftover in ranked[: 2 * _MOST_SHOWN]:
        say(f"  {leftover.kind:<9}  {leftover.name}: {safe(leftover.cause)}")
        _show_log(leftover.log[-5:], " " * 13)
    if rest := ranked[2 * _MOST_SHOWN :]:
        say(f"  and {len(rest)} more, which `{target.command('status')}` lists")
    can_retry = any(leftover.kind in ("failed", "still running") for leftover in left)
    say("\n".join(ways_to_settle(target, can_retry)))


def ways_to_settle(target: Target, can_retry: bool = True) -> list[str]:
    ways = (
        {target.command("teardown"): "retries what is owed, as it was recorded"}
        if can_retry
        else {}
    )
    ways |= {
        target.command("teardown", "--force"): "runs what is in doubt or held back too",
        target.command("teardown", "--forget"): "drops what failed or is in doubt, and goes on",
    }
    width = max(map(len, ways))
    return ["To go on:", *(f"  {command:<{width}}  {does}" for command, does in ways.items())]


def report_document(report: Report) -> dict[str, Any]:
    return {
        "ok": report.is_success,
        "seconds": round(report.seconds, 4),
        "started": report.started,
        "unchanged": report.unchanged,
        "skipped": report.skipped,
        "undone": report.undone,
        "forgotten": report.forgotten,
        "failures": [failure._asdict() for failure in report.failures],
        "left": [leftover._asdict() for leftover in report.left],
        "cancelled": report.cancelled or None,
        "error": report.error or None,
        "ports": {name: int(port) for name, port in report.fixed.items() if name != "REVL_STACK"},
    }
