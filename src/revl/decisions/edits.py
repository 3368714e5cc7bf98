"""What the user has edited: one declaration of a component, against the next."""

import os
from collections.abc import Mapping, Sequence

from revl.manifest.model import Component, Settings, Step, Variables, env_file_templates
from revl.manifest.templates import made_from, names_in


def match_steps(old: Sequence[Step], new: Sequence[Step]) -> dict[int, int]:
    """The old position of each new step that has one: by `name`, then by `up`, then by place."""
    if old == new:
        return {position: position for position in range(len(new))}
    matches: dict[int, int] = {}
    _match_by(matches, [step.name for step in old], [step.name for step in new])
    _match_by(matches, [step.up for step in old], [step.up for step in new])
    # What is left after the same matched step, on both sides, is one step whose `up` was edited.
    old_anchors = _anchors(len(old), {before: before for before in matches.values()})
    _match_by(matches, old_anchors, _anchors(len(new), matches))
    return matches


def _match_by(matches: dict[int, int], old: Sequence[object], new: Sequence[object]) -> None:
    """Adds the steps that are left and have equal keys, in order."""
    free: dict[object, list[int]] = {}
    taken = set(matches.values())
    for position in reversed(range(len(old))):
        if position not in taken and old[position] is not None:
            free.setdefault(old[position], []).append(position)
    for position, key in enumerate(new):
        if position not in matches and (candidates := free.get(key)):
            matches[position] = candidates.pop()


def _anchors(count: int, matched: dict[int, int]) -> list[int]:
    anchors = [-1]
    for position in range(count):
        anchors.append(matched.get(position, anchors[-1]))
    return anchors[:-1]


def edited_variables(
    old: Component, old_settings: Settings, new: Component, new_settings: Settings
) -> set[str]:
    """Those that an env file or an `env` table now defines otherwise, and those built from them.

    `cwd` and `user` count as variables here, with backquotes around their names.
    """
    before, after = _tables(old, old_settings), _tables(new, new_settings)
    edited = _edited_in_files(old_settings, new_settings) | _edited_in_files(old, new)
    for earlier, later in zip(before, after, strict=True):
        edited |= _differing(earlier, later)
    if not edited:
        return edited
    templates = [item for table in (*before, *after) for item in table.items()]
    for holder in (old_settings, old, new_settings, new):
        templates += env_file_templates(holder)
    return made_from(edited, templates)


def _tables(component: Component, settings: Settings) -> list[Variables]:
    place = {"`cwd`": os.path.join(component.folder, component.cwd), "`user`": component.user}
    return [settings.env, component.included_env, component.env, place]


def _edited_in_files(old: Component | Settings, new: Component | Settings) -> set[str]:
    if old.env_file_lines and new.env_file_lines:
        return _differing(_definitions(old), _definitions(new))
    # A journal of format 1 has only the text, so the same text is no edit even if it now expands.
    # It may also hold the comment of `NAME= # comment` as the value.
    before, after = old.env_file_values, new.env_file_values
    comments = () if old.env_file_lines else {k for k, v in before.items() if v.startswith("#")}
    return _differing(before, after) - {name for name in comments if after.get(name) == ""}


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> set[str]:
    if old == new:
        return set()
    return {name for name in {*old, *new} if old.get(name) != new.get(name)}


def _definitions(holder: Component | Settings) -> dict[str, list[str]]:
    """Each variable's lines, without those that a later one replaces before anything uses them."""
    definitions: dict[str, list[str]] = {}
    used: set[str] = set()
    for name, template in env_file_templates(holder):
        used.update(names_in(template))
        if name not in used:
            definitions.pop(name, None)
        definitions.setdefault(name, []).append(template)
    return definitions


def is_edited(
    old: Component, old_settings: Settings, new: Component, new_settings: Settings
) -> bool:
    if old == new and old_settings == new_settings:
        return False
    if old != new and _without_needs_and_files(old) != _without_needs_and_files(new):
        return True
    if _edited_in_files(old, new) or old_settings.host != new_settings.host:
        return True
    has_commands = bool(new.steps or new.run or new.ready)
    variables = has_commands and edited_variables(old, old_settings, new, new_settings)
    has_other_packages = has_commands and _packages_differ(old_settings, new_settings)
    return bool(variables or has_other_packages) or set(old.needs) != set(new.needs)


def _packages_differ(old: Settings, new: Settings) -> bool:
    """A manifest that was read without its lock has no folder for them."""
    is_moved = new.package_folder not in ("", old.package_folder)
    return is_moved or set(old.packages) != set(new.packages)


def _without_needs_and_files(component: Component) -> Component:
    return component._replace(needs=(), env_file_values={}, env_file_lines=())
