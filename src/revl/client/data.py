"""A stack's lasting data and snapshots, seen from outside."""

import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from revl.client.target import Target
from revl.core.errors import RevlError, UsageError
from revl.decisions.fingerprints import basis_of
from revl.host.files.folder_swap import once_settled, settle
from revl.host.files.git_branch import branch_at
from revl.host.files.tree_copy import size_of_tree
from revl.manifest.model import Component, Manifest
from revl.manifest.syntax.sources import is_compose_file
from revl.manifest.templates import expand
from revl.manifest.variables.scope import Scope
from revl.servers.data_folder import has_data, holds_data
from revl.servers.data_home import DataHome, kind_in, name_in, slot_of
from revl.servers.snapshots import SAVED, Snapshot, Snapshots
from revl.state.cache.input_digests import digest_inputs
from revl.state.locations.location import MANIFEST, Location
from revl.state.locations.stack_search import recorded_stacks, state_root, working_folder
from revl.state.locations.user_folders import cache_root, data_root


class Source(NamedTuple):
    """What a restore copies."""

    title: str
    folders: Mapping[str, str]  # by slot


def home_of(target: Target) -> DataHome:
    return DataHome.of(target.location, target.variables())


def stack_at(path: str, name: str, root: str) -> Location:
    """That of another checkout, which may have been deleted."""
    path = os.path.join(working_folder(), path)
    path = os.path.dirname(path) if is_compose_file(path) and not os.path.isdir(path) else path
    is_file = os.path.isfile(path) or (path.endswith(".toml") and not os.path.isdir(path))
    return Location(os.path.realpath(path if is_file else os.path.join(path, MANIFEST)), name, root)


def other_stack(target: Target, folder: str | None) -> Target:
    """The one that `--from` names, if it is given."""
    if not folder:
        return target
    own = target.location
    location = stack_at(folder, "", own.state_root)
    if os.path.isdir(folder) and not os.path.exists(home_of(Target(location)).folder):
        location = stack_at(
            os.path.join(folder, os.path.basename(own.manifest)), "", own.state_root
        )
    other = target.beside(location)
    if not os.path.isdir(home_of(other).folder):
        raise RevlError(f"the stack of {location.manifest} has no data and no snapshots")
    return other


def slots_in(manifest: Manifest, only: Sequence[str]) -> dict[str, Component]:
    servers = (one for one in manifest.components.values() if one.server)
    return {slot_of(one): one for one in servers if not only or one.name in only}


def source_in(
    snapshot: Snapshot,
    slots: Mapping[str, Component],
    takes_other_name: bool = False,
    others: Collection[str] = (),
) -> Source:
    """With `takes_other_name`, one server may get the data of the only one of its kind.

    The slots in `others` are still declared, so they keep their own.
    """
    folders = {slot: f"{snapshot.folder}/{slot}" for slot in snapshot.servers if slot in slots}
    if not folders:
        left = [slot for slot in snapshot.servers if slot not in others]
        heirs = {
            slot: alike[0]
            for slot in slots
            if len(alike := [x for x in left if kind_in(x) == kind_in(slot)]) == 1
        }
        if takes_other_name and len(slots) == len(heirs) == 1:
            [(slot, old)] = heirs.items()
            title = f"the data of {name_in(old)} in the snapshot '{snapshot.name}'"
            return Source(title, {slot: f"{snapshot.folder}/{old}"})
        held = ", ".join(f"{name_in(x)} ({kind_in(x)})" for x in snapshot.servers)
        wanted = ", ".join(f"{name_in(x)} ({kind_in(x)})" for x in slots) or "any server here"
        advice = "To restore it, give a server that name and kind again"
        for slot, old in list(heirs.items())[:1]:
            only = shlex.quote(name_in(slot))
            advice = f"If {name_in(old)} is now {name_in(slot)}, restore it with `--only {only}`"
        raise RevlError(
            f"the snapshot '{snapshot.name}' has the data of {held}, not of {wanted}. {advice}"
        )
    return Source(f"the snapshot '{snapshot.name}'", folders)


def snapshot_for_today(
    target: Target, manifest: Manifest, slots: Mapping[str, Component]
) -> Snapshot:
    """The newest automatic one whose inputs equal today's. Raises RevlError.

    Where no server has inputs, the git branch stands in for them.
    """
    inputs = {slot: _inputs_of(target, manifest, component) for slot, component in slots.items()}
    candidates = Snapshots(home_of(target)).automatic()
    if not any(inputs.values()):
        branch = branch_at(manifest.settings.folder)
        candidates.sort(key=lambda one: one.branch != branch)
    for snapshot in candidates:
        held = snapshot.servers.keys() & slots
        if held and all(snapshot.has_inputs(slot, inputs[slot]) for slot in held):
            return snapshot
    raise RevlError(
        "no automatic snapshot has today's inputs, other than any that undo a restore; "
        "name one of those that "
        f"`{target.command('snapshot', 'list')}` shows"
    )


def _inputs_of(target: Target, manifest: Manifest, component: Component) -> dict[str, str]:
    assert component.server
    try:
        ports = dict.fromkeys(manifest.settings.ports, "0") | {"REVL_STACK": target.location.id}
        outputs = dict.fromkeys(manifest.settings.outputs, "")
        variables = Scope(manifest.settings, target.variables(), ports).variables(
            component, outputs
        )
        cwd = expand(component.cwd, variables.get)
    except ValueError as error:
        raise UsageError(f"{component.name}: {error}") from None
    folder = os.path.realpath(os.path.join(manifest.settings.folder, component.folder, cwd))
    return basis_of(digest_inputs(cache_root(), folder, component.server.inputs), None)


def present_data(home: DataHome, slots: Mapping[str, Component]) -> dict[str, str]:
    """Of a stack that is down."""
    folders = {slot: home.lasting_data(slot) for slot in slots}
    for folder in folders.values():
        if once_settled(folder) != folder:  # no supervisor of its own will ever finish that
            settle(folder)
    return {slot: folder for slot, folder in folders.items() if has_data(folder)}


def snapshot_document(snapshot: Snapshot) -> dict[str, Any]:
    return {
        "name": snapshot.name,
        "time": snapshot.time,
        "size": size_of_tree(snapshot.folder),
        "automatic": snapshot.cause != SAVED,
        "before": None if snapshot.cause == SAVED else snapshot.cause,
        "branch": snapshot.branch,
        "servers": {
            name_in(slot): {
                "kind": kind_in(slot),
                "version": about.version if about else "",
            }
            for slot, about in snapshot.servers.items()
        },
    }


def abandoned_data(state_dir: str | None) -> list[dict[str, Any]]:
    """That of the stacks whose manifest is gone."""
    found, root = [], state_root(state_dir)
    for stack in recorded_stacks(data_root(root, os.environ)):
        home = DataHome(stack.folder, stack)
        has_own_data = any(holds_data(home.own_data(slot)) for slot in home.slots())
        location = stack._replace(state_root=root)
        if not os.path.exists(location.source) and (has_own_data or Snapshots(home).all()):
            target = Target.of(location, state_dir)
            command = target.command("teardown", "--delete-data")
            about = {"manifest": stack.manifest, "name": stack.name, "folder": stack.folder}
            found.append(about | {"size": size_of_tree(stack.folder), "delete": command})
    return found


def replacement_warning(servers: Sequence[str]) -> tuple[str, str]:
    kept = "Lasting data is kept as a snapshot for seven days."
    return f"This replaces the data of {', '.join(servers)}.", kept
