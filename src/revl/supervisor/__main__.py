"""A supervisor in a new interpreter, for where a fork of the client would not be safe."""

import socket
import sys

from revl.supervisor.listener import serve

fd, keeper, started = map(int, sys.argv[1:])
channel = socket.socket(fileno=fd)
channel.set_inheritable(False)
serve(channel, (keeper, started))
