"""GET / lists the products in PostgreSQL and counts the visit in Redis."""

import json
import os
import socket
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PSQL = os.path.join(os.environ["PG_BIN"], "psql")
REDIS = ("127.0.0.1", int(os.environ["REDIS_PORT"]))


def products() -> list[dict[str, object]]:
    query = "SELECT coalesce(json_agg(p ORDER BY name), '[]') FROM products p"
    return json.loads(subprocess.check_output([PSQL, "-XAtc", query], timeout=10))


def redis(*words: str) -> str:
    """Send one command whose reply is a status or an integer."""
    request = f"*{len(words)}\r\n" + "".join(f"${len(w.encode())}\r\n{w}\r\n" for w in words)
    with socket.create_connection(REDIS, timeout=10) as conn, conn.makefile("rb") as replies:
        conn.sendall(request.encode())
        reply = replies.readline().decode().rstrip()
    if not reply.startswith(("+", ":")):
        raise ConnectionError(f"Redis answered {reply!r}")
    return reply[1:]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        try:
            status, document = self.route()
        except (OSError, subprocess.SubprocessError) as error:
            status, document = 503, {"error": str(error)}
        body = json.dumps(document).encode() + b"\n"
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def route(self) -> tuple[int, dict[str, object]]:
        if self.path == "/":
            return 200, {"products": products(), "visits": int(redis("INCR", "visits"))}
        if self.path == "/health":
            # Reaches both stores without counting as a visit.
            products()
            redis("PING")
            return 200, {"status": "ok"}
        return 404, {"error": "not found"}


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["APP_PORT"])), Handler).serve_forever()
