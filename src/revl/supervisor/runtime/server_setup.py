"""What decides the result of a server's `init` and `setup`, and so whether they must run."""

import os

from revl.core.errors import RevlError
from revl.decisions.fingerprints import (
    basis_of,
    deciding_variables,
    digest,
    fingerprint_of,
    first_difference,
)
from revl.host.files.small_files import signature_of
from revl.manifest.model import Variables
from revl.manifest.variables.environment import Inherited
from revl.manifest.variables.naming import addresses_of, named_in
from revl.servers.data_folder import About
from revl.state.cache.entries import Cache
from revl.state.cache.input_digests import Reading, digest_inputs, read_inputs
from revl.state.journal.records import Instance
from revl.supervisor.runtime.change import Change, Failed
from revl.supervisor.runtime.component import real_folder
from revl.supervisor.runtime.reuse import FRESH, NO_INPUT_FILES
from revl.supervisor.runtime.stack import LiveStack


class SetupBasis:
    def __init__(self, stack: LiveStack, name: str, change: Change) -> None:
        self._stack = stack
        self._change = change
        self._record = record = stack.component(name).record
        self._component = component = record.declaration
        assert component.server
        self._server = component.server
        self._root = record.context.caller.cache_root
        self.cache = Cache(self._root)
        self.inputs: dict[str, str] = {}
        self._readings: dict[str, Reading] | None = None
        # Its own server's variables count by name, as they differ from one stack to the next.
        outputs = stack.records.inherited_by(component, {name: name for name in component.outputs})
        self._environment = stack.resolver.with_ports_by_name(component.ports).for_step(
            component, component.steps[-1], record.context, Inherited(outputs.outputs)
        )

    @property
    def text(self) -> str:
        """A digest of `setup`, with the values that it mentions, other than addresses."""
        up, settings = self._component.steps[-1].up, self._record.context.settings
        names = named_in(up) - addresses_of(self._component, settings, self._stack.resolver.ports)
        values = {name: self._environment.variables.get(name) for name in names - {"PWD"}}
        return digest([up, values])

    async def read(self) -> None:
        """Its inputs, once. Raises Failed."""
        if self._readings is None:
            self._readings = await self._read_now()
            self.inputs = basis_of({k: one.digest for k, one in self._readings.items()}, None)
            if self._server.inputs and not self._has_input_files:
                label = self._component.step_label(-1)
                self._stack.notice(f"{label} is never skipped or cached, as {NO_INPUT_FILES}")

    async def has_held_still(self) -> bool:
        try:
            return self._readings == await self._read_now()
        except Failed:
            return False

    def is_same_as(self, about: About) -> bool:
        return about.setup == self.text and about.inputs == self.inputs

    def is_applied_to(self, about: About) -> bool:
        return self.is_same_as(about) and self._has_input_files and not about.has_setup_failed

    def is_of_other_inputs(self, about: About) -> bool:
        return bool(self._server.inputs) and not self.is_same_as(about)

    def may_migrate(self, about: About) -> bool:
        """Without input files, nothing shows that `setup` does what it did the last time."""
        return not self._has_input_files or self.is_of_other_inputs(about)

    def difference_from(self, earlier: Variables) -> str:
        return first_difference(earlier, self.inputs) or FRESH

    def key_in_cache(self, instance: Instance) -> str | None:
        """None if new data is not cached."""
        server, component, stack = self._server, self._component, self._stack
        if not self._has_input_files or server.kind.in_memory or server.has_own_commands:
            return None
        precedent = self._change.precedents.of(stack.records, self._record, 0, with_servers=True)
        if precedent.flaw or self._needs_a_service():
            return None
        steps, ports = [one for one in component.steps if not one.is_built_in], stack.resolver.ports
        variables: dict[str, object] = {}
        for step in steps:
            variables |= deciding_variables(component, step, self._environment, ports)
        kind, identity = server.kind, dict(instance.identity)
        if "password" not in kind.fixed:
            identity.pop("password", None)
        made_by = [kind.initialise, kind.run, dict(server.settings), identity, dict(server.lists)]
        parts = {
            "the server": digest([instance.version, self._digest_of(instance.program), made_by]),
            "the steps": digest([precedent.digest, [[step.role, step.up] for step in steps]]),
        }
        return digest(
            fingerprint_of(steps[-1], self._environment, self.inputs | parts, variables, {})
        )

    @property
    def _has_input_files(self) -> bool:
        return any(reading.has_files for reading in (self._readings or {}).values())

    def _digest_of(self, program: str) -> object:
        try:
            return digest_inputs(self._root, os.path.dirname(program), [os.path.basename(program)])
        except RevlError:  # it may be run, but not read
            return signature_of(program)

    def _needs_a_service(self) -> bool:
        """Then `setup` may write there too, and a restore would leave that out."""
        live, needed, seen = self._stack.records.components, list(self._component.needs), set()
        for name in needed:
            if name in live and name not in seen:
                seen.add(name)
                needed += live[name].declaration.needs
        return any(live[name].declaration.run for name in seen)

    async def _read_now(self) -> dict[str, Reading]:
        if not self._server.inputs:
            return {}
        folder = real_folder(self._environment)
        try:
            return await self._stack.machine.in_thread(
                lambda: read_inputs(self._root, folder, self._server.inputs)
            )
        except RevlError as error:
            if self._stack.transcript:  # an earlier step may be the one that makes it
                return {}
            label, role = self._component.step_label(-1), self._component.steps[-1].role
            raise Failed(label, f"`{role}` did not start: {error}") from None
