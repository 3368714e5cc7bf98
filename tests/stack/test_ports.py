"""No two stacks that are up share a port, and the portable side sees what Linux's does."""

import errno
import json
import os
import socket

import psutil
import pytest
from sandbox import free_port

from revl.core.errors import RevlError
from revl.host.net import ports
from revl.host.net.port_reservation import PortReservation
from revl.host.platform.portable import network as portable


def test_stacks_without_a_supervisor_keep_their_ports_to_themselves(box):
    names = [f"P{number}" for number in range(500)]
    box.write(f"[component.a]\nports = {names}\nup = 'true'\ndown = 'true'")
    stacks = [("--name", f"s{n}", "--state-dir", box.base / f"state{n // 2}") for n in range(4)]
    try:
        given = [box.json("boot", *stacks[0])["ports"]]
        clients = [box.start("boot", "--json", *stack) for stack in stacks[1:]]
        given += [json.loads(box.finish(client).stdout)["ports"] for client in clients]
        assert len({port for one in given for port in one.values()}) == 2000
    finally:
        for stack in stacks:
            box.revl("teardown", *stack)
    assert list(box.base.glob("state*/*/ports")) == []


def test_ports_stay_reserved_through_an_adoption(box):
    box.write("[component.a]\nports = ['PORT']\nrun = 'serve a'")
    given = box.json("boot")["ports"]
    box.kill_supervisor()
    assert box.json("boot")["ports"] == given
    rival = PortReservation(str(box.state / "rival"))
    assert rival.secure(given, (), lambda kept: {"PORT": 1}) == {"PORT": 1}
    box.revl("teardown")


def test_a_loopback_listener_is_seen_where_a_wildcard_does_not_conflict(monkeypatch):
    class BsdSocket(socket.socket):
        def bind(self, address):
            if address == ("127.0.0.1", 20000):  # with SO_REUSEADDR, only the same address
                raise OSError(errno.EADDRINUSE, "in use")

    monkeypatch.setattr(ports, "network", portable)
    monkeypatch.setattr(socket, "socket", BsdSocket)
    assert ports.Ports().allocate(["A"], {"A": 20001}, False) == {"A": 20001}
    assert ports.Ports().allocate(["A"], {"A": 20000}, False) != {"A": 20000}


@pytest.mark.parametrize("side", [ports.network, portable], ids=["native", "portable"])
def test_the_holder_is_the_listener_on_that_very_address(monkeypatch, side):
    def refuse(*_):
        raise psutil.AccessDenied  # as on macOS, for all but root

    monkeypatch.setattr(psutil, "net_connections", refuse)
    monkeypatch.setattr(ports, "network", side)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert [holder.pid for holder in ports.holders_of(("127.0.0.1", port))] == [os.getpid()]
        assert ports.holders_of(("127.0.0.2", port)) == []


def test_the_portable_notify_socket_is_private_and_fits_any_state_folder(tmp_path):
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender,
    ):
        address = portable.bind_notify_socket(receiver, str(tmp_path / ("x" * 200)), os.geteuid())
        mode = os.stat(os.path.dirname(address)).st_mode
        sender.sendto(b"READY=1", address)
        portable.remove_notify_socket(address)
        assert portable.receive_notification(receiver) == (b"READY=1", None)
    assert mode & 0o077 == 0
    assert not os.path.exists(os.path.dirname(address))


def test_a_new_port_suits_a_server_that_does_not_reuse_addresses(monkeypatch):
    port = free_port()
    address = ("127.0.0.1", port)
    with socket.create_server(address) as server, socket.create_connection(address) as client:
        server.accept()[0].close()  # the side that closes first lingers
        client.recv(1)
    monkeypatch.setattr(ports, "_CANDIDATES", [port])
    with pytest.raises(RevlError, match="is free"):
        ports.Ports().allocate(["A"], {}, False)
    assert ports.Ports().allocate(["A"], {"A": port}, False) == {"A": port}
