"""The ports of a Compose file's servers, and the addresses by which an application dials them."""

from collections.abc import Iterable

from revl.manifest.compose.model import Port, Service
from revl.manifest.compose.servers import Served
from revl.manifest.kinds.expansion import prefix_of
from revl.manifest.model import Server
from revl.manifest.variables.addresses import LOCAL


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
        facts, kind = served.image.facts, served.image.file.kind
        variables = Server(kind, prefix_of(service.name), is_of_compose=True).ports
        for name, inner in served.ports.items():
            variable, published = variables[name], _published(service, inner)
            numbers = [port.published for port in published if port.published]
            if numbers:
                self.preferred[variable] = numbers[0]
                self.required += [] if published[0].last_published else [variable]
            elif inner not in self._spoken_for:
                self.preferred[variable] = inner
                self._spoken_for.add(inner)
            places = [(host, inner) for host in (service.name, *service.aliases)]
            for host, port in places + [(LOCAL, number) for number in numbers]:
                is_usual = name == "port" and port == facts["ports"]["port"]
                schemes = facts.get("schemes", ()) if is_usual else ()
                for word in (port, *schemes):
                    self.book.setdefault(f"{host}:{word}".lower(), [variable, str(port)])
            if name == "port" and "variable" in facts:
                dialled = str(numbers[0] if numbers else inner)
                self.dialled[variable] = [service.name, dialled, self._line_for(service, served)]
        targets = {port.target for port in service.ports if port.protocol == "tcp"}
        if lost := targets.difference(served.ports.values()):
            listed = ", ".join(map(str, sorted(lost)))
            self.notices.append(f"{service.name} has nothing on its container's port {listed}")
        return [variables[name] for name in served.ports]

    def _line_for(self, service: Service, served: Served) -> str:
        """The `env` line that would tell an application where it is."""
        name, own = served.image.facts["variable"], f"{prefix_of(service.name)}_URL"
        is_taken = any(line.startswith(f"{name} ") for _, _, line in self.dialled.values())
        return f'{own if is_taken else name} = "${{{own}}}"'


def _published(service: Service, inner: int) -> list[Port]:
    if service.network_mode == "host":
        return [Port(inner, inner, "", "tcp")]
    return [x for x in service.ports if x.target == inner and x.protocol == "tcp" and x.published]
