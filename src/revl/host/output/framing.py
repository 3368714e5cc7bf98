"""Splits a stream of bytes into lines, and writes a message as one line of JSON."""

import json


def to_line(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


class LineBuffer:
    def __init__(self) -> None:
        self.rest = bytearray()  # the line whose newline has not come yet

    def feed(self, data: bytes) -> list[bytes]:
        """Return the lines that `data` completes, each with its newline."""
        *endings, begun = data.split(b"\n")
        lines = []
        for ending in endings:
            lines.append(b"".join((self.rest, ending, b"\n")))
            self.rest.clear()
        self.rest += begun
        return lines
