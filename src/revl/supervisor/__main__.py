"""A supervisor in a new interpreter, for where a fork of the client would not be safe."""

import socket
import sys

from revl.supervisor.listener import serve

channel = socket.socket(fileno=int(sys.argv[1]))
channel.set_inheritable(False)
serve(channel)
