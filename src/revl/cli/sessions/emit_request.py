"""`revl emit`: sends a list of steps, and prints their output as it comes."""

import os
import shutil
import sys
import tempfile
from contextlib import suppress

from revl.cli.sessions.requests import conclude
from revl.cli.views.progress import Progress
from revl.cli.views.result import exit_code
from revl.client.link.conversation import Conversation
from revl.client.status import read_status
from revl.client.target import Target
from revl.host.process.signals import Signals
from revl.manifest.model import Component, Settings
from revl.protocol import Emit


def emit_steps(
    target: Target, steps: Component, keep_going: bool, jobs: int | None, quiet: bool
) -> int:
    # A live stack lends the settings that it was booted with, whatever the manifest now says.
    settings = Settings(os.path.dirname(target.location.manifest))
    if read_status(target.location).state == "down" and os.path.exists(target.location.source):
        settings = target.manifest().settings
    target.location.record()
    fd, path = tempfile.mkstemp(prefix="emit.", dir=target.location.scratch)
    request = Emit(steps, settings, target.caller(), path, jobs, keep_going)
    progress = Progress(quiet)
    with open(fd, "rb") as output, Signals() as signals:

        def show_output() -> None:
            with suppress(BrokenPipeError):  # the steps go on, and their log has it all
                shutil.copyfileobj(output, sys.stdout.buffer)
                sys.stdout.buffer.flush()

        conversation = Conversation(target, progress, signals)
        conversation.on_tick = show_output
        try:
            result = conversation.ask(request)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path)
    conclude(request, result, target, progress)
    return exit_code(result, conversation.signal)
