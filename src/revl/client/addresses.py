"""Keeps a user's own command from reaching another stack's Compose servers unawares."""

import os
import shlex
from collections.abc import Mapping

from revl.core.errors import RevlError, UsageError
from revl.manifest.model import Settings, Variables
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
    from revl.manifest.compose.dotenv import rivals_of, values_in
    from revl.manifest.syntax.files import shown_path
    from revl.manifest.variables.addresses import readdressed

    usual = values_in(settings.dotenv_files, caller, {})
    numbers = {name: str(port) for name, port in ports.items()}

    def changed(values: Variables) -> list[str]:
        found = readdressed(values, settings.address_book).items()
        return [
            name
            for name, one in found
            if expand(one.template, numbers.get, lambda _: "") != one.unchanged
        ]

    exported = changed(usual)
    if file:
        values = values_in([file], caller, usual)
        own = readdressed(values_in([file], {**usual, **caller}, {}), settings.address_book)
        # What would have been exported otherwise is exported from this file, changed or not.
        names = {*exported, *changed(values), *(own.keys() & {*settings.env, *caller})}
        addresses = readdressed(values, settings.address_book)
        chosen = {
            name: addresses[name].template if name in addresses else literal(values[name])
            for name in sorted(names)
            if name in own or name not in settings.env
        }
        return settings._replace(env={**settings.env, **chosen})
    for rival in rivals_of(settings.dotenv_files):
        values = values_in([rival], caller, usual)
        for name in (*exported, *changed(values)):
            if values[name] != usual.get(name) and name not in settings.env and name not in caller:
                first, other = shown_path(settings.dotenv_files[-2]), shown_path(rival)
                raise RevlError(
                    f"{name} must be changed to reach this stack, and {other} does not set it as "
                    f"{first} does. Choose with --env-file {shlex.quote(other)} or --env-file "
                    f"{shlex.quote(first)}, or set it under [env] in revl.local.toml"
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
