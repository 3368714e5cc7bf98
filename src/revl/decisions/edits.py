"""What the user has edited: one declaration of a component, against the next."""

from collections.abc import Callable, Sequence

from revl.manifest.model import Component, Settings, Step, Variables
from revl.manifest.templates import names_in


def match_steps(old: Sequence[Step], new: Sequence[Step]) -> dict[int, int]:
    """The old position of each new step that has one: by `name`, then by `up`, then by place."""
    if old == new:
        return {position: position for position in range(len(new))}
    matches: dict[int, int] = {}
    _match_by(matches, old, new, lambda steps, n, _: steps[n].name)
    _match_by(matches, old, new, lambda steps, n, _: steps[n].up)
    # What is left after the same matched step, on both sides, is one step whose `up` was edited.
    old_anchors = _anchors(len(old), {before: before for before in matches.values()})
    new_anchors = _anchors(len(new), matches)
    _match_by(matches, old, new, lambda _, n, is_old: (old_anchors if is_old else new_anchors)[n])
    return matches


def _match_by(
    matches: dict[int, int],
    old: Sequence[Step],
    new: Sequence[Step],
    key: Callable[[Sequence[Step], int, bool], object],
) -> None:
    free: dict[object, list[int]] = {}
    taken = set(matches.values())
    for position in reversed(range(len(old))):
        if position not in taken and (found := key(old, position, True)) is not None:
            free.setdefault(found, []).append(position)
    for position in range(len(new)) if free else ():
        if position not in matches and (candidates := free.get(key(new, position, False))):
            matches[position] = candidates.pop()


def _anchors(count: int, matched: dict[int, int]) -> list[int]:
    anchors = [-1]
    for position in range(count):
        anchors.append(matched.get(position, anchors[-1]))
    return anchors


def edited_variables(
    old: Component, old_settings: Settings, new: Component, new_settings: Settings
) -> set[str]:
    """Those that an env file or an `env` table now defines otherwise, and those built from them.

    `cwd` and `user` count as variables here, with backquotes around their names.
    """
    before, after = _layers(old, old_settings), _layers(new, new_settings)
    edited = {
        name
        for earlier, later in zip(before, after, strict=True)
        if earlier != later
        for name in {*earlier, *later}
        if earlier.get(name) != later.get(name)
    }
    templates = [item for table in (*before[2:], *after[2:]) for item in table.items() if edited]
    while built := {
        name
        for name, template in templates
        if name not in edited and not edited.isdisjoint(names_in(template))
    }:
        edited |= built
    return edited


def _layers(component: Component, settings: Settings) -> list[Variables]:
    """The env files, and then the tables whose values are expanded."""
    own = {"`cwd`": component.cwd, "`user`": component.user}
    return [settings.env_file_values, component.env_file_values, settings.env, component.env, own]


def is_edited(
    old: Component, old_settings: Settings, new: Component, new_settings: Settings
) -> bool:
    if old == new and old_settings == new_settings:
        return False
    if old != new and old._replace(needs=()) != new._replace(needs=()):
        return True
    has_commands = bool(new.steps or new.run or new.ready)
    variables = has_commands and edited_variables(old, old_settings, new, new_settings)
    return bool(variables) or set(old.needs) != set(new.needs)
