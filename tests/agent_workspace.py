"""File tools for the tests of the adapters."""

import asyncio
import threading
import time

import revl

EDITS = [("edit", {"path": "a", "text": "1"}), ("edit", {"path": "./a", "text": "2"})]
READS = [("read", {"path": "b"}), ("read", {"path": "c"})]
TABLE = {"edit": {"writes": ["{path:path}"]}, "*": {"reads": ["{path:path}"]}}


def edits(texts, tool="edit"):
    return [(tool, {"path": "a", "text": text}) for text in texts]


def named(name, function):
    function.__name__ = name
    return function


class Workspace:
    """`edit` appends to a file, and `read` waits for a second reader."""

    def __init__(self, root):
        self.root, self.setup = root, {"root": root}
        self.met = []
        (root / "a").write_text("")
        readers = threading.Barrier(2)

        def edit(path: str, text: str) -> str:
            """Append."""
            before = (root / path).read_text()
            time.sleep(0.03 if text == "1" else 0)  # so the later edit would end first
            (root / path).write_text(before + text)
            return "done"

        def read(path: str) -> str:
            """Read."""
            readers.wait(20)
            self.met.append(path)
            return path

        self.undeclared = [edit, read]
        self.edit = revl.emission(writes="{path:path}")(edit)
        self.read = revl.emission(reads="{path:path}")(read)
        self.guarded = named("guarded", revl.emission(writes="{path:path}", approval=True)(edit))
        self.tools = [self.edit, self.read, self.guarded]

        @revl.emission(writes="{path:path}")
        async def async_edit(path: str, text: str) -> str:
            """Append."""
            return await asyncio.to_thread(edit, path, text)

        self.async_edit = async_edit

    @property
    def text(self):
        return (self.root / "a").read_text()
