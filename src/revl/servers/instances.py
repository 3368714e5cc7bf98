"""Works out a server's program, folders and credentials, without changing anything."""

import hashlib
import os
import pwd
import shlex
from contextlib import suppress
from typing import NamedTuple

from revl.core.errors import RevlError
from revl.decisions.fingerprints import digest
from revl.host.files.folder_swap import once_settled
from revl.manifest.model import Component, Kind, Server, Variables
from revl.manifest.templates import expand
from revl.manifest.variables.environment import Environment
from revl.servers.data_folder import About, holds_data, read_about
from revl.servers.data_home import DataHome, slot_of
from revl.servers.programs import Program
from revl.servers.supply import Supply, program_for
from revl.state.journal.records import Instance


class UnresolvedServer(RevlError):
    """One of its variables has no value."""


class Placement(NamedTuple):
    instance: Instance
    about: About | None  # of the data that it will have
    moved_from: str  # the data that must move to the instance's folder first
    left_behind: str  # the data that it no longer uses
    program: Program


def lasting_folder(component: Component, home: DataHome) -> str:
    """Empty for a server with throwaway data."""
    assert component.server
    if component.server.is_throwaway:
        return ""
    return component.server.data or home.own_data(slot_of(component))


def place(
    component: Component,
    environment: Environment,
    home: DataHome,
    earlier: Instance | None,
    is_for_a_run: bool,
    salt: str,
    supply: Supply,
    replacement: str | None = None,
) -> Placement:
    """`replacement` is other data that it is about to get, or empty for new data.

    Raises RevlError if the server cannot open its data as it is declared, or OSError.
    """
    server, slot = component.server, slot_of(component)
    assert server
    if environment.error:
        raise UnresolvedServer(environment.error)
    running = home.running(slot)
    lasting = "" if is_for_a_run and not server.data else lasting_folder(component, home)
    data = lasting or f"{running}/data"
    before = "" if is_for_a_run and not lasting else home.last_folder(slot)
    if earlier:
        before = earlier.data
    moved_from = before if before and _moves(before, data, server, home, earlier, slot) else ""
    source = once_settled(moved_from or data) if replacement is None else replacement
    about = read_about(source, server.kind) if source else None
    usable = None if about and about.is_initialising else about
    secret = hashlib.sha256(f"{salt} secret {slot}".encode()).hexdigest()
    generated = (home.password(slot) if lasting else "") or secret[32:]
    if earlier and earlier.is_of_format_2:
        generated = earlier.identity["password"]
    identity = _identity(server, environment.variables, generated)
    for word, value in identity.items():
        if any(output in value for output in component.outputs):
            raise RevlError(
                f"with.{word} is made from one of this server's own variables; "
                "set that in an env file or in `env`"
            )
    _check_fixed(component.name, server.kind, identity, usable)
    program = program_for(component.name, server, usable, environment, earlier, supply)
    owner = _owner(server, environment.variables)
    instance = Instance(
        program.path,
        program.version,
        owner,
        f"/tmp/revl-server.{secret[:16]}",
        running,
        data,
        bool(lasting),
        identity,
        program.package_folder,
    )
    is_left = before not in ("", data, moved_from) and holds_data(before)
    if is_left and earlier and has_data_to_rescue(earlier):
        before = home.own_data(slot)
    return Placement(instance, about, moved_from, before if is_left else "", program)


def check_throwaway(name: str, instance: Instance) -> None:
    """Before a test copies or resets its data. Raises RevlError."""
    if instance.is_lasting:
        raise RevlError(
            f"{name} has lasting data, in {instance.data}, which tests may not copy or reset. "
            "Use a private stack: leave out `shared`, or pytest's option `revl_shared`"
        )


def has_data_to_rescue(instance: Instance) -> bool:
    """revl 0.2.0 kept data in the temporary folder that goes when the server does."""
    is_inside = instance.is_of_format_2 and instance.data.startswith(f"{instance.dir}/")
    return is_inside and instance.is_lasting and holds_data(instance.data)


def _moves(
    before: str, data: str, server: Server, home: DataHome, earlier: Instance | None, slot: str
) -> bool:
    """Only from revl's own place, and only into a newly named folder that is empty."""
    if before == data or not holds_data(before):
        return False
    if earlier and earlier.is_of_format_2 and before.startswith(earlier.dir):
        if server.data:
            return not holds_data(data)
        return not (server.is_throwaway and earlier.is_lasting)
    is_own = before in (home.own_data(slot), f"{home.running(slot)}/data")
    return bool(server.data) and is_own and not holds_data(data)


def _identity(server: Server, variables: Variables, generated: str) -> dict[str, str]:
    identity = server.kind.identity
    if server.kind.has_password:
        identity["password"] = generated
    for word, template in server.identity.items():
        identity[word] = _expanded(f"with.{word}", template, variables)
        if not identity[word].isprintable() or not (identity[word] or word.endswith("password")):
            raise RevlError(f"with.{word} is empty, or holds a control character")
    return identity


def fixed_in(kind: Kind, identity: Variables) -> dict[str, str]:
    """What new data remembers of these. A password is only recognised."""
    kept = {word: identity[word] for word in kind.fixed if word in identity}
    return {word: digest(value) if word == "password" else value for word, value in kept.items()}


def _check_fixed(name: str, kind: Kind, identity: Variables, about: About | None) -> None:
    for word, value in fixed_in(kind, identity).items():
        if about and (old := about.fixed.get(word, value)) != value:
            made_with = "another password" if word == "password" else f"the {word} '{old}'"
            raise RevlError(
                f"the data of {name} was made with {made_with}, and keeps it. Put that back in "
                f"`with.{word}`, or start anew with `revl reset {shlex.quote(name)}`"
            )


def _owner(server: Server, variables: Variables) -> str:
    if server.user:
        return _expanded("user", server.user, variables)
    if not os.geteuid():
        for name in server.kind.users:
            with suppress(KeyError):
                return pwd.getpwnam(name).pw_name
    return str(os.geteuid())


def _expanded(key: str, template: str, variables: Variables) -> str:
    try:
        return expand(template, variables.get)
    except ValueError as error:
        raise UnresolvedServer(f"{key}: {error}") from None
