"""`revl run`: boots, runs the user's command, and takes down what it brought up."""

from collections.abc import Sequence

from revl.cli.sessions.requests import conclude, end_lease, progress_for
from revl.cli.sessions.user_command import run_user_command
from revl.cli.views.result import exit_code, stale_lines
from revl.cli.views.text import safe, say
from revl.client.link.conversation import Conversation
from revl.client.link.lease import Lease, scope_for_command
from revl.client.target import Target
from revl.core.errors import RevlError
from revl.host.process.signals import Signals
from revl.manifest.variables.exports import with_note
from revl.protocol import Boot


def run_beside_private_stack(
    target: Target, request: Boot, command: Sequence[str], is_quiet: bool, env_file: str | None
) -> int:
    from revl.client.embed.isolation import as_private, remove_state_if_down, without_addresses

    target = target._replace(location=target.location._replace(link=""))
    caller = without_addresses(request.caller, request.manifest)
    request = request._replace(manifest=as_private(request.manifest), caller=caller)
    try:
        return run_beside_stack(target, request, command, is_quiet, env_file)
    finally:
        remove_state_if_down(target.location)


def run_beside_stack(
    target: Target, request: Boot, command: Sequence[str], is_quiet: bool, env_file: str | None
) -> int:
    progress = progress_for(target, is_quiet, request)
    with Signals() as signals:
        conversation = Conversation(target, progress, signals)
        lease = Lease(conversation)
        result = lease.take(request)
        conclude(request, result, target, progress)
        if not result.is_success:
            return exit_code(result, conversation.signal)
        if is_quiet:  # the command may be about to test something other than the manifest says
            for line in stale_lines(result.stale, target):
                say(safe(line))
        try:
            _, variables = scope_for_command(request, result, target, env_file)
        except RevlError:
            end_lease(lease, target, progress)
            raise
        variables = with_note(variables, request.caller.variables)
        interrupted = conversation.signal or next(iter(signals.take()), None)
        code = 128 + interrupted if interrupted else run_user_command(command, variables)
        is_clean = end_lease(lease, target, progress)
    return code or (0 if is_clean else 1)
