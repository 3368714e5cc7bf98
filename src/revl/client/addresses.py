"""Keeps a user's own command from reaching another stack's Compose servers unawares."""

import os
import shlex
from collections.abc import Mapping

from revl.core.errors import RevlError, UsageError
from revl.manifest.model import Settings, Variables
from revl.manifest.syntax.files import shown_path
from revl.manifest.templates import expand, literal
from revl.manifest.variables.misdirection import misdirection

Ports = Mapping[str, int]


def with_env_file(
    settings: Settings, caller: Variables, ports: Ports, file: str | None
) -> Settings:
    """With the addresses of `file` over those of .env. Raises RevlError if one must be chosen."""
    check_env_file(settings, file)
    if not settings.address_book:
        return settings
    from revl.manifest.compose.addresses import readdressed
    from revl.manifest.compose.dotenv import files_for_tests, values_in

    usual = values_in(settings.dotenv_files, caller)
    numbers = {name: str(port) for name, port in ports.items()}

    def changed(values: Variables) -> dict[str, list[str]]:
        found = readdressed(values, settings.address_book).items()
        return {
            name: list(one[:3])
            for name, one in found
            if expand(one.template, numbers.get, lambda _: "") != one.unchanged
        }

    if file:
        values = values_in([*settings.dotenv_files, file], caller)
        # What would have been exported from .env is exported from this file, changed or not.
        kept = {k: [values[k], literal(values[k]), ""] for k in changed(usual)}
        return settings._replace(readdressed=kept | changed(values))
    for rival in (one for path in settings.dotenv_files for one in files_for_tests(path)):
        values = values_in([*settings.dotenv_files, rival], caller)
        for name in {**changed(usual), **changed(values)}:
            if values[name] != usual.get(name) and name not in settings.env and name not in caller:
                beside = shlex.quote(shown_path(os.path.join(os.path.dirname(rival), ".env")))
                raise RevlError(
                    f"{name} must be changed to reach this stack, and {shown_path(rival)} does not "
                    f"set it as .env does. Choose with --env-file {shlex.quote(shown_path(rival))} "
                    f"or --env-file {beside}, or set it under [env] in revl.local.toml"
                )
    return settings


def check_env_file(settings: Settings, file: str | None) -> None:
    if file and not settings.dotenv_files:
        raise UsageError("--env-file is for a stack with a Compose file; a manifest has `env_file`")
    if file and not os.path.isfile(file) and os.path.abspath(file) not in settings.dotenv_files:
        raise UsageError(f"{file} does not exist")


def why_misdirected(
    settings: Settings, ports: Ports, outputs: Variables, variables: Variables
) -> str:
    """Empty if a command with these variables reaches each server that is up."""
    up = [name for name in ports if f"{name.removesuffix('PORT')}HOST" in outputs]
    return misdirection(settings, ports, up, variables)
