"""A boot that lasts only as long as its client, as in `revl run`, `verify` and `revl.stack`."""

import os

from revl.client.addresses import why_misdirected, with_env_file
from revl.client.link.conversation import Conversation, SupervisorDied
from revl.client.target import Target
from revl.core.errors import RevlError
from revl.manifest.model import Settings, Variables
from revl.manifest.variables.scope import NO_COMPONENT, Scope
from revl.protocol import Boot, Release, Result, Teardown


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

    def release(self, takes_all: bool = False) -> Result:
        conversation = self._conversation
        try:
            # When PID 1 exits, every process of its container is killed.
            result = conversation.release(takes_all or os.getpid() == 1)
        except SupervisorDied:
            return self._clear_up(takes_all)
        if conversation.has_stack_ended and not result.failures:
            conversation.notice("the stack was taken down from outside this command")
        return result

    def _clear_up(self, takes_all: bool = False) -> Result:
        result = self._conversation.ask(Teardown() if takes_all else Release())
        result.error = (
            result.error
            or "the supervisor died, so the components that this started were taken down"
        )
        return result


def scope_after(
    request: Boot, result: Result, target: Target, settings: Settings | None = None
) -> Scope:
    """For the variables of whoever holds the lease."""
    fixed = {name: str(port) for name, port in result.ports.items()}
    fixed["REVL_STACK"] = target.location.id
    return Scope(settings or request.manifest.settings, request.caller.variables, fixed)


def scope_for_command(
    request: Boot, result: Result, target: Target, env_file: str | None = None
) -> tuple[Scope, Variables]:
    """With the command's variables. Raises RevlError if it could reach another stack's servers."""
    settings = with_env_file(
        request.manifest.settings, request.caller.variables, result.ports, env_file
    )
    scope = scope_after(request, result, target, settings)
    variables = scope.variables(NO_COMPONENT, result.outputs)
    if cause := why_misdirected(settings, result.ports, result.outputs, variables):
        raise RevlError(cause)
    return scope, variables
