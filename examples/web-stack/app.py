"""GET / lists the products in PostgreSQL and counts the visit in Redis."""

import json
import os
import socket
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

DB = urlsplit(os.environ["DB_URL"])
REDIS = urlsplit(os.environ["REDIS_URL"])


# A real application gives these URLs to its drivers. This one needs nothing installed.
def products() -> list[dict[str, object]]:
    query = "SELECT coalesce(json_agg(p ORDER BY name), '[]') FROM products p"
    psql = ["psql", f"postgresql://{DB.username}@{DB.hostname}:{DB.port}{DB.path}", "-XAtc", query]
    env = os.environ | {"PGPASSWORD": DB.password}
    return json.loads(subprocess.check_output(psql, env=env, timeout=10))


def redis(command: str) -> str:
    """Send one command whose reply is a status or an integer."""
    address = (REDIS.hostname, REDIS.port)
    with socket.create_connection(address, timeout=10) as conn, conn.makefile() as replies:
        conn.sendall(f"AUTH {REDIS.password}\r\n{command}\r\n".encode())
        replies.readline()
        reply = replies.readline().rstrip()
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
            return 200, {"products": products(), "visits": int(redis("INCR visits"))}
        if self.path == "/health":
            # Reaches both stores without counting as a visit.
            products()
            redis("PING")
            return 200, {"status": "ok"}
        return 404, {"error": "not found"}


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["APP_PORT"])), Handler).serve_forever()
