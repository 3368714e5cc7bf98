"""Puts into words what went wrong in a change: what failed and why, and what is left."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from revl.client.reports.text import counted, listed, safe
from revl.client.target import Target
from revl.core.errors import RevlError
from revl.decisions.consent import Down
from revl.host.output.lines import visible
from revl.protocol import Leftover, Result

_MOST_SHOWN = 8
_LONGEST_LINE = 400


class FailureText(NamedTuple):
    target: Target
    paint: Callable[[str, str], str] = lambda text, _: text  # is given a style's name too
    is_rolled_back: bool = True
    is_boot: bool = False
    keeps_logs: bool = True
    label: str = "error:"

    def lines(self, result: Result) -> Iterator[str]:
        """A change that went well has no lines."""
        if result.killed:
            yield safe(f"Killed, for not stopping within `stop_timeout`: {listed(result.killed)}")
        if result.forgotten:
            yield f"Forgotten, without running `down`: {listed(result.forgotten)}"
        for place, failure in enumerate(result.failures[:_MOST_SHOWN]):
            yield self._error(f"{failure.name} failed: {failure.cause}")
            yield from self._log(failure.log if place < 2 else failure.log[-2:])
        if rest := result.failures[_MOST_SHOWN:]:
            yield self._error(f"these failed too: {listed(failure.name for failure in rest)}")
        if result.cancelled:
            yield self._error(f"cancelled by {result.cancelled}")
        if result.failures or result.cancelled:
            yield from self._aftermath(result)
        if result.left:
            yield from self._left(result.left)
        if result.unapproved:
            yield from down_lines(result.unapproved)
        if result.error:
            yield self._error(result.error)

    def _error(self, message: str) -> str:
        return f"{self.paint(self.label, 'red')} {safe(message)}" if self.label else safe(message)

    def _log(self, lines: Sequence[str], indent: str = "  ") -> Iterator[str]:
        for line in lines:
            yield f"{indent}{self.paint('|', 'dim')} {safe(line)[-_LONGEST_LINE:]}".rstrip()

    def _aftermath(self, result: Result) -> Iterator[str]:
        if result.skipped:
            yield f"  skipped: {listed(result.skipped)}"
        if result.undone:
            yield f"  undone:  {listed(dict.fromkeys(result.undone))}"
        if result.lost:
            yield f"  These were up, and stay down until a boot succeeds: {listed(result.lost)}"
        if not self.is_rolled_back:
            teardown = self.target.command("teardown")
            yield f"  The started components are still up; `{teardown}` takes them down."
        if self.keeps_logs and any(failure.log for failure in result.failures):
            yield f"  `{self.target.command('logs')}` shows all the output."

    def _left(self, left: Sequence[Leftover]) -> Iterator[str]:
        yield self._error("not everything could be undone")
        ranked = sorted(left, key=lambda leftover: leftover.kind == "held back")
        for leftover in ranked[: 2 * _MOST_SHOWN]:
            yield f"  {leftover.kind:<9}  {leftover.name}: {safe(leftover.cause)}"
            yield from self._log(leftover.log[-5:], " " * 13)
        if rest := ranked[2 * _MOST_SHOWN :]:
            yield f"  and {len(rest)} more, which `{self.target.command('status')}` lists"
        if any(leftover.kind == "in doubt" for leftover in left):
            yield '"In doubt" means that revl cannot tell whether the `down` is safe to run.'
        can_retry = any(leftover.kind in ("failed", "still running") for leftover in left)
        yield from ways_to_settle(self.target, self._to_settle(), can_retry, self.is_boot)

    def _to_settle(self) -> list[str]:
        from revl.client.status import read_status

        try:
            return read_status(self.target.location).to_settle
        except RevlError:  # the failure itself may be an unreadable journal
            return []


def down_lines(downs: Sequence[Down]) -> Iterator[str]:
    yield f"This change would run {counted(len(downs), '`down` command')}:"
    for down in downs:
        yield safe(f"  {down.step} ({down.reason})")
        yield f"      {visible(down.command)}"


def ways_to_settle(
    target: Target, names: Sequence[str], can_retry: bool = True, is_boot: bool = False
) -> list[str]:
    """With `names`, the rest of the stack is up, and no advice may cost it its data."""
    take_down = f"take {('it' if len(names) == 1 else 'them') if names else 'the stack'} down"
    ways = {}
    if is_boot and can_retry:
        ways[target.command("boot")] = "retry the failed `down` as it is now written, then boot"
    if is_boot:
        ways[target.command("boot", "--forget")] = "skip each failed or in-doubt `down`, then boot"
    if can_retry:
        ways[target.command("teardown", *names)] = f"{take_down}, retrying each failed `down`"
    for option, does in (
        ("--force", "running in-doubt and held-back `down`s too"),
        ("--forget", "skipping each failed or in-doubt `down`"),
    ):
        ways[target.command("teardown", option, *names)] = f"{take_down}, {does}"
    width = max(map(len, ways))
    return [
        "To continue, run one of these:",
        *(f"  {command:<{width}}  {does}" for command, does in ways.items()),
    ]
