"""`boot --foreground`: shows the logs for as long as the stack is up, then takes down its own."""

import signal
import time
from collections.abc import Callable

from revl.cli.sessions.questions import with_consent
from revl.cli.sessions.requests import conclude, end_lease
from revl.cli.views.logs import LogView
from revl.cli.views.progress import Progress
from revl.cli.views.result import exit_code
from revl.cli.views.text import listed, safe
from revl.client.link.conversation import Conversation
from revl.client.link.lease import Lease
from revl.client.status import read_status
from revl.client.target import Target
from revl.host.net.sockets import notify_manager
from revl.host.output.log_reader import LogReader
from revl.host.process.signals import Signals
from revl.protocol import Boot, Request, Result
from revl.state.journal.records import Owner

_SECONDS_BETWEEN_READS = 0.05
_SECONDS_BETWEEN_EXTENSIONS = 2
_EXTENSION = "EXTEND_TIMEOUT_USEC=30000000"


def stay_in_foreground(target: Target, request: Boot, is_quiet: bool) -> int:
    progress = Progress(is_quiet)  # a live view would fight the logs for the terminal
    logs = _Logs(target, list(request.manifest.components))
    with Signals() as signals:
        conversation = Conversation(target, progress, signals)
        conversation.on_tick = _asking_for_time(logs.show_new)
        lease = Lease(conversation)

        def attempt(sent: Request) -> Result:
            assert isinstance(sent, Boot)
            return lease.take(sent)

        result = with_consent(request, attempt)
        logs.show_new(is_last=True)
        conclude(request, result, target, progress)
        if not result.is_success:
            return exit_code(result, conversation.signal)
        notify_manager("READY=1")
        conversation.on_tick = logs.show_new
        conversation.await_end()
        notify_manager("STOPPING=1")
        conversation.on_tick = _asking_for_time(logs.show_new)
        is_clean = end_lease(lease, target, progress)
        logs.show_new(is_last=True)
    if is_clean:
        _name_what_stays(target, progress)
    return 0 if is_clean else 1


def _asking_for_time(on_tick: Callable[[], None]) -> Callable[[], None]:
    """So that the manifest's time limits decide, and not the service manager's."""
    due = time.monotonic()

    def tick() -> None:
        nonlocal due
        if time.monotonic() >= due:
            notify_manager(_EXTENSION)
            due = time.monotonic() + _SECONDS_BETWEEN_EXTENSIONS
        on_tick()

    return tick


def _name_what_stays(target: Target, progress: Progress) -> None:
    records = read_status(target.location).records.components
    if names := [name for name, record in records.items() if record.owner is Owner.BOOT]:
        kept = f"These stay up, as another boot started them: {listed(names)}."
        progress.summary(safe(f"{kept} `{target.command('teardown')}` takes them down."))


class _Logs:
    def __init__(self, target: Target, names: list[str]) -> None:
        self._reader = LogReader(target.location.logs)
        self._reader.skip_to_end()
        self._view: LogView | None = LogView(names)
        self._next_read = 0.0

    def show_new(self, is_last: bool = False) -> None:
        if self._view and (is_last or time.monotonic() >= self._next_read):
            try:
                self._view.show(self._reader.read(is_last=is_last))
            except OSError:  # nobody is reading any more
                self._view = None
                signal.raise_signal(signal.SIGTERM)
            self._next_read = time.monotonic() + _SECONDS_BETWEEN_READS
