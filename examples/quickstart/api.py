"""Check orders and hand them to the worker: POST /orders, GET /health."""

import json
import os
import socket
import sqlite3
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = os.environ["API_TOKEN"]
WORKER = ("127.0.0.1", int(os.environ["WORKER_PORT"]))

with closing(sqlite3.connect(os.environ["DATABASE"], timeout=30)) as db:
    COUNTRIES: dict[str, str] = dict(db.execute("SELECT name, country FROM customers"))


def ask_worker(job: dict[str, object]) -> dict[str, object]:
    with socket.create_connection(WORKER, timeout=30) as conn, conn.makefile("rb") as replies:
        conn.sendall(json.dumps(job).encode() + b"\n")
        return json.loads(replies.readline())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path != "/health":
            return self.reply(404, {"error": "not found"})
        try:
            socket.create_connection(WORKER, timeout=5).close()
        except OSError as error:
            return self.reply(503, {"error": f"worker: {error}"})
        return self.reply(200, {"status": "ok"})

    def do_POST(self) -> None:
        if self.path != "/orders":
            return self.reply(404, {"error": "not found"})
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply(401, {"error": "wrong token"})
        try:
            order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            job = {
                "customer": order["customer"],
                "country": COUNTRIES[order["customer"]],
                "product": str(order["product"]),
                "quantity": int(order["quantity"]),
            }
        except (KeyError, TypeError, ValueError):
            return self.reply(400, {"error": "expected a known customer, a product and a quantity"})
        receipt = ask_worker(job)
        return self.reply(400 if "error" in receipt else 201, receipt)

    def reply(self, status: int, document: dict[str, object]) -> None:
        body = json.dumps(document).encode() + b"\n"
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["API_PORT"])), Handler).serve_forever()
