"""The ports of a Compose file's servers, and the addresses by which an application dials them."""

from collections.abc import Iterable

from revl.manifest.compose.model import Port, Service
from revl.manifest.compose.servers import Served
from revl.manifest.kinds.expansion import prefix_of
from revl.manifest.variables.addresses import LOCAL


def port_variable(service: str, port: str) -> str:
    return f"REVL_{prefix_of(service)}_{port.upper()}"


class ServerPorts:
    def __init__(self, services: Iterable[Service]) -> None:
        """`services` are all that are on, or would be with Docker."""
        self.preferred: dict[str, int] = {}
        self.required: list[str] = []
        self.dialled: dict[str, list[str]] = {}  # as in `Settings`
        self.book: dict[str, list[str]] = {}
        self.notices: list[str] = []
        self._spoken_for = {port.published for service in services for port in service.ports}

    def add(self, service: Service, served: Served) -> list[str]:
        """Returns the variables of its ports."""
        facts, variables = served.image.facts, []
        for name, inner in served.ports.items():
            variables.append(variable := port_variable(service.name, name))
            published = _published(service, inner)
            numbers = [port.published for port in published if port.published]
            if numbers:
                self.preferred[variable] = numbers[0]
                self.required += [] if published[0].last_published else [variable]
            elif inner not in self._spoken_for:
                self.preferred[variable] = inner
                self._spoken_for.add(inner)
            places = [(host, inner) for host in (service.name, *service.aliases)]
            for host, port in places + [(LOCAL, number) for number in numbers]:
                schemes = facts.get("schemes", ()) if port == _usual_port(served, name) else ()
                for word in (port, *schemes):
                    self.book.setdefault(f"{host}:{word}".lower(), [variable, str(port)])
            if name == "port" and "variable" in facts:
                dialled = str(numbers[0] if numbers else inner)
                self.dialled[variable] = [service.name, dialled, self._line_for(service, served)]
        if lost := {x.target for x in service.ports if x.protocol == "tcp"} - {
            *served.ports.values()
        }:
            listed = ", ".join(map(str, sorted(lost)))
            self.notices.append(f"{service.name} has nothing on its container's port {listed}")
        return variables

    def _line_for(self, service: Service, served: Served) -> str:
        """The `env` line that would tell an application where it is."""
        name, own = served.image.facts["variable"], f"{prefix_of(service.name)}_URL"
        is_taken = any(line.startswith(f"{name} ") for _, _, line in self.dialled.values())
        return f'{own if is_taken else name} = "${{{own}}}"'


def _published(service: Service, inner: int) -> list[Port]:
    if service.network_mode == "host":
        return [Port(inner, inner, "", "tcp")]
    return [x for x in service.ports if x.target == inner and x.protocol == "tcp" and x.published]


def _usual_port(served: Served, name: str) -> int | None:
    return served.image.facts["ports"]["port"] if name == "port" else None
