"""Fetch $URL, and fail unless the answer came through nginx from both stores."""

import json
import os
import sys
from urllib.request import ProxyHandler, build_opener


def main() -> None:
    # The stack is on loopback, which a proxy from the environment could not reach.
    with build_opener(ProxyHandler({})).open(os.environ["URL"], timeout=30) as response:
        server = response.headers.get("Server", "")
        answer = json.load(response)
    if not (server.startswith("nginx") and answer["products"] and answer["visits"]):
        sys.exit(f"unexpected answer from {server!r}: {answer}")
    print("through nginx:")
    print("  products in PostgreSQL:", ", ".join(row["name"] for row in answer["products"]))
    print("  visits in Redis:", answer["visits"])


if __name__ == "__main__":
    main()
