"""A boot that lasts only as long as its client: `revl run`, `--foreground` and `verify`."""

import os

from revl.client.conversation import Conversation, SupervisorDied
from revl.protocol import Boot, Release, Result


class Lease:
    """What it brought up goes down when it ends, also if the supervisor or this process dies."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation

    def take(self, request: Boot) -> Result:
        """After a failure there is nothing to release."""
        try:
            return self._conversation.ask(request, keeps_lease=True)
        except SupervisorDied:
            return self._clear_up()

    def release(self) -> Result:
        conversation = self._conversation
        try:
            # When PID 1 exits, every process of its container is killed.
            result = conversation.release(takes_all=os.getpid() == 1)
        except SupervisorDied:
            return self._clear_up()
        if conversation.has_stack_ended and not result.failures:
            conversation.notice("the stack was taken down from outside")
        return result

    def _clear_up(self) -> Result:
        result = self._conversation.ask(Release())
        result.error = result.error or "the supervisor died, so what this brought up was taken down"
        return result
