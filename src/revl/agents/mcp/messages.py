"""JSON-RPC messages, each with the bytes that it came as."""

import json
import re
from typing import Any, NamedTuple

Id = str | int | float  # 1 and "1" differ, as they do in a dict

INVALID_REQUEST = -32600
CONNECTION_CLOSED = -32000  # as the official SDKs number it

_DECODER = json.JSONDecoder(strict=False)
_SEPARATOR = re.compile(r"[\s,]*")


class Message(NamedTuple):
    line: bytes
    fields: dict[str, Any]  # empty if the line is not JSON-RPC

    @property
    def id(self) -> Id | None:
        return as_id(self.fields.get("id"))

    @property
    def method(self) -> Any:
        return self.fields.get("method")

    @property
    def params(self) -> dict[str, Any]:
        return as_object(self.fields.get("params"))

    @property
    def result(self) -> dict[str, Any]:
        return as_object(self.fields.get("result"))

    @property
    def is_reply(self) -> bool:
        return "result" in self.fields or "error" in self.fields

    @property
    def is_request(self) -> bool:
        return self.id is not None and isinstance(self.method, str)


def as_id(value: Any) -> Id | None:
    return value if type(value) in (str, int, float) else None


def as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def parse(line: bytes) -> Message | list[Message]:
    """A list stands for a batch."""
    text = line.decode(errors="surrogateescape").removeprefix("\ufeff")
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return Message(line, {})
    if not (value and isinstance(value, list)):
        return _message(line, value)
    members = []
    end = text.index("[") + 1
    for member in value:
        gap = _SEPARATOR.match(text, end)
        assert gap
        end = _DECODER.raw_decode(text, gap.end())[1]
        written = text[gap.end() : end].encode(errors="surrogateescape")
        members.append(_message(written + b"\n", member))
    return members


def _message(line: bytes, value: Any) -> Message:
    return Message(line, value if as_object(value).get("jsonrpc") == "2.0" else {})


def line_of(**fields: Any) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **fields}).encode() + b"\n"


def error_line(id: Id, code: int, text: str) -> bytes:
    return line_of(id=id, error={"code": code, "message": f"revl: {text}"})


def batch_line(lines: list[bytes]) -> bytes:
    return b"[" + b",".join(line.strip() for line in lines) + b"]\n"
