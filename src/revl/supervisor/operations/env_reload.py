"""Gives a watched component the new values of an env file that it watches."""

import os
from collections.abc import Iterable

from revl.core.errors import RevlError
from revl.decisions.component_diff import Goal, diff_of
from revl.decisions.record_updates import record_diff
from revl.decisions.teardown_order import dependants_of
from revl.manifest.syntax.sources import are_unedited
from revl.supervisor.runtime.stack import LiveStack


def reload_env_files(stack: LiveStack, name: str, changed: Iterable[str]) -> bool:
    """Tells whether any value is new. All else in the manifest waits for a boot."""
    if are_unedited(stack.records.facts.sources):
        return False
    record = stack.records.components[name]
    try:
        from revl.manifest.loader import ComposeOptions, load_manifest

        options = ComposeOptions(stack.location.compose_files)
        variables = record.context.caller.variables
        manifest = load_manifest(stack.location.manifest, variables, options=options)
    except (RevlError, ImportError) as error:  # revl may have been upgraded since this started
        stack.component(name).log.note(f"its env files could not be read again: {error}")
        return False
    sources = set(map(os.path.realpath, manifest.sources))
    if name not in manifest.components or sources.isdisjoint(map(os.path.realpath, changed)):
        return False
    own, shared = manifest.components[name], manifest.settings
    declaration = record.declaration._replace(
        env_file_values=own.env_file_values, env_file_lines=own.env_file_lines
    )
    settings = record.context.settings._replace(
        env_file_values=shared.env_file_values, env_file_lines=shared.env_file_lines
    )
    goal = Goal(declaration, record.context._replace(settings=settings))
    if goal == (record.declaration, record.context):
        return False
    # Compared with a record that has the new values, it is no edit, so nothing has to be undone.
    updated = record._replace(declaration=goal.declaration, context=goal.context)
    diff = diff_of(updated, goal, stack.records, stack.resolver)
    diff = diff._replace(restarts_service=bool(declaration.run))
    record_diff(stack.journal, goal, diff, dependants_of(stack.records))
    stack.journal.set_facts(sources={})
    return True
