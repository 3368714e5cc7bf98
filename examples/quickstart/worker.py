"""Price and store orders. Each connection carries one line of JSON each way."""

import json
import os
import sqlite3
from socketserver import StreamRequestHandler, TCPServer

db = sqlite3.connect(os.environ["DATABASE"], timeout=30)
PRICES: dict[str, int] = dict(db.execute("SELECT name, cents FROM products"))
TAXES: dict[str, int] = dict(db.execute("SELECT country, percent FROM taxes"))


def place(customer: str, country: str, product: str, quantity: int) -> dict[str, object]:
    if product not in PRICES:
        return {"error": f"no such product: {product}"}
    cents = PRICES[product] * quantity * (100 + TAXES[country]) // 100
    with db:
        row = db.execute(
            "INSERT INTO orders VALUES (NULL, ?, ?, ?, ?)", (customer, product, quantity, cents)
        )
    print(f"priced order {row.lastrowid}", flush=True)
    return {"id": row.lastrowid, "cents": cents, "tax_percent": TAXES[country]}


class Handler(StreamRequestHandler):
    def handle(self) -> None:
        # The API's health check connects and sends nothing.
        if line := self.rfile.readline():
            self.wfile.write(json.dumps(place(**json.loads(line))).encode() + b"\n")


class Server(TCPServer):
    allow_reuse_address = True  # a stack gets the same port on its next boot


if __name__ == "__main__":
    with Server(("127.0.0.1", int(os.environ["WORKER_PORT"])), Handler) as server:
        print("waiting for orders", flush=True)
        server.serve_forever()
