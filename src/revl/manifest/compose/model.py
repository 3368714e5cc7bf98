"""What a project's Compose files say, once they are interpolated and merged."""

from typing import NamedTuple


class Port(NamedTuple):
    target: int
    published: int | None
    host_ip: str  # empty if the file names none
    protocol: str
    last_published: int | None = None  # `8000-8009:80` takes any one port up to this


class Volume(NamedTuple):
    type: str  # bind, volume or tmpfs, or a rarer one as it is written
    source: str  # a bind's absolute path, a volume's name, or empty
    target: str


class Content(NamedTuple):
    """A secret or a config. An external one has neither a file nor text."""

    file: str | None
    text: str | None


class Service(NamedTuple):
    name: str
    file: str  # where it is first declared, as the path is shown
    line: int | None
    image: str  # empty if it has none
    has_build: bool
    command: tuple[str, ...] | None
    entrypoint: tuple[str, ...] | None
    environment: dict[str, str]
    # The unset variables that went into an environment key, "command", "entrypoint", "image", or
    # the path of a secret or config. A key without any is absent. A pass-through name lists itself.
    unset: dict[str, tuple[str, ...]]
    missing_env_files: tuple[str, ...]
    problems: tuple[str, ...]  # why Compose would refuse it, each with a file and a line
    ports: tuple[Port, ...]
    volumes: tuple[Volume, ...]
    tmpfs: tuple[str, ...]  # paths, without their options
    depends_on: dict[str, bool]  # whether each is required
    profiles: tuple[str, ...]
    aliases: tuple[str, ...]  # its other host names, with those that others' `links` give it
    secrets: dict[str, Content]  # by the path in the container
    configs: dict[str, Content]
    network_mode: str
    replicas: int

    @property
    def words(self) -> list[str]:
        """Of the command that its container runs."""
        return [*(self.entrypoint or ()), *(self.command or ())]


class Project(NamedTuple):
    files: list[str]  # those that were asked for
    folder: str
    services: dict[str, Service]  # whatever their profiles
    dotenv: dict[str, str]  # the values of the .env in `folder`
    sources: dict[str, str]  # the digest of each file that was read or looked for
    profiles: tuple[str, ...]  # those that COMPOSE_PROFILES turns on
