"""A conda channel of a few shell scripts, served on loopback, and a sandbox that uses it."""

import hashlib
import io
import json
import tarfile
import threading
import tomllib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from sandbox import PATIENCE, scratch

from revl.packages.lock_file import this_platform

HERE = this_platform()
OTHER = "linux-ppc64le"
_PREFIX = "/opt/placeholder" + "_placeholder" * 10

KIND = """
packages = ["tinyd"]
programs = ["tinyd"]
version = '"$server" --version'
has_password = false
url = "tiny://127.0.0.1:${port}"
initialise = ': > "$data/rows"'
run = 'exec "$server"'
ready = { log = "serving" }
"""


def server_script(title, version):
    return f'[ "$1" != --version ] || exec echo {version}\nexec serve "{title} {version}"'


def server(version=""):
    return f'[component.db]\nuse = "./tiny.toml{version and "@"}{version}"\n'


class Channel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mirror"
        self.requests = []
        self.files = {}
        self.status = 200
        self.may_finish = threading.Event()  # or each download stalls halfway
        self.may_finish.set()
        self.stalls = ".tar.bz2"  # what is in the names of the downloads that may stall
        self.has_stalled = threading.Event()
        self._records = {HERE: {}, OTHER: {}, "noarch": {}}
        self._index()

    @property
    def downloads(self):
        return [path.rpartition("/")[2] for path in self.requests if path.endswith(".tar.bz2")]

    def add(self, name, version, files, platforms=(HERE,), depends=()):
        """PREFIX in a file's text becomes the folder that it is installed in."""
        files = {path: text.replace("PREFIX", _PREFIX).encode() for path, text in files.items()}
        for platform in platforms:
            record = {"name": name, "version": version, "build": "0", "build_number": 0}
            record |= {"subdir": platform, "depends": list(depends)}
            archive, file = _archive(record, files), f"{name}-{version}-0.tar.bz2"
            self.files[f"{platform}/{file}"] = archive
            summed = {"sha256": hashlib.sha256(archive).hexdigest(), "size": len(archive)}
            self._records[platform][file] = record | summed
        self._index()

    def add_tool(self, version, **options):
        files = {
            "bin/tool": f"#!/bin/sh\necho {version}",
            "bin/tool-prefix": "#!/bin/sh\necho PREFIX",
            "etc/conda/activate.d/tool.sh": 'export TOOL_HOME="$CONDA_PREFIX/share"',
        }
        self.add("tool", version, files, **options)

    def add_server(self, version, on_install=":", **options):
        files = {
            "bin/tinyd": f"#!/bin/sh\n{server_script('fetched', version)}",
            "etc/conda/activate.d/tinyd.sh": on_install,
        }
        self.add("tinyd", version, files, depends=["libtiny"], **options)

    def _index(self):
        for platform, records in self._records.items():
            index = {"info": {"subdir": platform}, "packages": records, "packages.conda": {}}
            self.files[f"{platform}/repodata.json"] = json.dumps(index).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        channel = self.server
        channel.requests.append(self.path)
        body = channel.files.get(self.path.removeprefix("/mirror/"), b"")
        self.send_response(channel.status if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        with suppress(ConnectionError):
            self.wfile.write(body[: len(body) // 2])
            if self.server.stalls in self.path and not self.server.may_finish.is_set():
                self.server.has_stalled.set()
                self.server.may_finish.wait(PATIENCE)
            self.wfile.write(body[len(body) // 2 :])

    def log_message(self, *_):
        pass


def _archive(record, files):
    paths = [
        {"_path": path, "path_type": "hardlink", "size_in_bytes": len(data)}
        | {"sha256": hashlib.sha256(data).hexdigest()}
        | ({"prefix_placeholder": _PREFIX, "file_mode": "text"} if _PREFIX.encode() in data else {})
        for path, data in files.items()
    ]
    info = {"info/index.json": record, "info/paths.json": {"paths": paths, "paths_version": 1}}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as archive:
        for path, data in ({k: json.dumps(v).encode() for k, v in info.items()} | files).items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(data), 0o755
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


@contextmanager
def served():
    with Channel() as channel:
        channel.add("libtiny", "1.0", {"lib/tiny": "a library"}, (HERE, OTHER))
        for version in ("1.0", "2.0"):
            channel.add_tool(version, platforms=(HERE, OTHER))
            channel.add_server(version, platforms=(HERE, OTHER))
        threading.Thread(target=channel.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield channel
        finally:
            channel.may_finish.set()
            channel.shutdown()


@contextmanager
def box_for(channel):
    """Other users can enter it, so root's packages stay inside."""
    with scratch() as box:
        del box.env["REVL_OFFLINE"]
        box.env |= {"REVL_CHANNEL": channel.url, "no_proxy": "127.0.0.1"}
        yield box.write(KIND, "tiny.toml")


def worktree_of(box, name):
    (folder := box.base / name).mkdir()
    for file in box.folder.iterdir():
        (folder / file.name).write_bytes(file.read_bytes())
    return folder


def locked_files(box, platform=HERE):
    sets = tomllib.loads((box.folder / "revl.lock").read_text())["set"]
    files = (file["file"] for one in sets for file in one["files"].get(platform, ()))
    return sorted(file.partition("/")[2].removesuffix("-0.tar.bz2") for file in files)


def installed(box):
    """The packages of each set. It fails if the store holds anything that is half made."""
    store = Path(box.env["REVL_CACHE_DIR"], "packages")
    assert all((store / "sets" / path.name).exists() for path in store.glob("downloads/*"))
    assert [path for path in store.glob("downloads/*/.*") if path.is_dir()] == []
    notes = [folder / ".revl-set.json" for folder in store.glob("sets/*")]
    return sorted(", ".join(json.loads(note.read_text())[0]) for note in notes)
