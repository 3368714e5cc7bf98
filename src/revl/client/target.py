"""The stack that a command line means, and what its commands inherit from the caller."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from revl.core.errors import RevlError, UsageError
from revl.manifest.model import Manifest
from revl.manifest.variables.environment import Caller
from revl.manifest.variables.exports import before_exports
from revl.state.locations.location import Location
from revl.state.locations.stack_search import locate, state_root
from revl.state.locations.user_folders import cache_root, cache_size

# These speak to revl itself, or describe what a service manager gave to this one process.
# They go by name, as LISTEN_ADDRESS or WATCHDOG_URL may be the user's own.
_NOT_INHERITED = (
    *("REVL_OUTPUT", "REVL_MARK", "REVL_PID", "REVL_YES"),
    *("NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC", "FDSTORE", "JOURNAL_STREAM"),
    *("LISTEN_PID", "LISTEN_PIDFDID", "LISTEN_FDS", "LISTEN_FDNAMES"),
    *("MAINPID", "MAINPIDFDID", "SYSTEMD_EXEC_PID"),
)


class Target(NamedTuple):
    location: Location
    flags: tuple[str, ...] = ()  # that select it again
    overrides: Mapping[str, str] = {}  # that let its own commands find it

    @classmethod
    def find(
        cls, file: str | None, name: str | None, state_dir: str | None, to_read: bool = False
    ) -> "Target":
        location = locate(file, name or "", state_root(state_dir), to_read)
        flags = ["-f", file] if file else []
        overrides = {}
        if name is not None and name != os.environ.get("REVL_NAME"):
            flags += ["--name", name]
            overrides["REVL_NAME"] = name
        if state_dir:
            overrides["REVL_STATE_DIR"] = location.state_root
        return cls(location, (*flags, *_state_flags(state_dir)), overrides)

    @classmethod
    def of(cls, location: Location, state_dir: str | None) -> "Target":
        is_named = location.name != os.environ.get("REVL_NAME", "")
        name = ("--name", location.name) if is_named else ()
        return cls(location, ("-f", location.manifest, *name, *_state_flags(state_dir)))

    def beside(self, location: Location) -> "Target":
        """A stack in the same state folder, with commands that find it from anywhere."""
        return Target.of(location, self.overrides.get("REVL_STATE_DIR"))

    def command(self, *words: str) -> str:
        """A command for this stack, to be pasted into a shell."""
        return shlex.join(("revl", *words, *self.flags))

    def down_error(self) -> RevlError:
        return RevlError(f"the stack is down; `{self.command('boot')}` starts it")

    def variables(self) -> dict[str, str]:
        own = before_exports(os.environ)
        inherited = {k: v for k, v in own.items() if k and k not in _NOT_INHERITED}
        if inherited.get("REVL_DATA_DIR"):  # a supervisor works in another folder
            inherited["REVL_DATA_DIR"] = os.path.abspath(inherited["REVL_DATA_DIR"])
        return inherited | dict(self.overrides)

    def caller(self) -> Caller:
        import resource

        umask = os.umask(0o077)
        os.umask(umask)
        return Caller(
            self.variables(),
            umask,
            resource.getrlimit(resource.RLIMIT_NOFILE)[0],
            cache_root(),
            cache_size(),
        )

    def check_choice(self, changes_data: bool = False) -> None:
        """For a command that changes the stack of a Compose file that -f names."""
        if self.location.choice and self.location.is_recorded:
            from revl.client import compose_choice

            compose_choice.check_live_stack(self.location)
            if changes_data:
                compose_choice.check_data(self.location)

    def expect_request(self) -> None:
        """Have a supervisor load meanwhile, unless the stack has one."""
        from revl.host.files.lock import lock_holder
        from revl.supervisor.launch import fork_standby

        with suppress(RevlError, OSError):  # the request itself reports it
            if lock_holder(self.location.lock) is None:
                fork_standby(self.location)

    def declared_names(self) -> list[str]:
        """Those that can be read, for commands that work without a valid manifest."""
        from revl.client.manifests import read_loosely

        with suppress(OSError):
            return list(read_loosely(self.location)[0].components)
        return []

    def pin(
        self,
        manifest: Manifest,
        tell: Callable[[str], None],
        is_locked: bool = False,
        is_dry: bool = False,
    ) -> Manifest:
        """With the files of its packages. Unless it `is_dry`, what is missing is locked."""
        servers = (one.server for one in manifest.components.values() if one.server)
        if not (manifest.settings.packages or any(server.version for server in servers)):
            return manifest
        from revl.client.packages import with_packages

        return with_packages(manifest, self.location, self.variables, tell, is_locked, is_dry)

    def manifest(self, is_dry: bool = False, profiles: Sequence[str] = ()) -> Manifest:
        """If it `is_dry`, the network is not used."""
        from revl.client.manifests import load_stack

        if not os.path.exists(source := self.location.source):
            other = ", and -f chooses another file" if self.location.compose_files else ""
            raise UsageError(
                f"{source} is gone; `{self.command('teardown')}` works without it{other}"
            )
        chosen = {"COMPOSE_PROFILES": ",".join(profiles)} if profiles else {}
        manifest = load_stack(self.location, self.variables() | chosen, may_ask=not is_dry)
        for profile in set(profiles) - {*manifest.profiles}:
            known = f"; the profiles are: {', '.join(manifest.profiles)}" * bool(manifest.profiles)
            raise UsageError(f"no Compose service has the profile '{profile}'{known}")
        return manifest


def approved_in_advance(yes: bool = False) -> list[str]:
    """The `down`s that `--yes` or REVL_YES agrees to."""
    from revl.decisions.consent import EVERY_DOWN

    is_set = os.environ.get("REVL_YES", "").lower() in ("1", "true", "yes")
    return [EVERY_DOWN] if yes or is_set else []


def _state_flags(state_dir: str | None) -> tuple[str, ...]:
    is_given = state_dir and state_dir != os.environ.get("REVL_STATE_DIR")
    return ("--state-dir", str(state_dir)) if is_given else ()
