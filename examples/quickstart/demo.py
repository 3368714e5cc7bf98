"""Place two orders through the API, and print what the worker charged."""

import json
import os
from urllib.request import ProxyHandler, Request, build_opener

# The stack is on loopback, which a proxy from the environment could not reach.
opener = build_opener(ProxyHandler({}))


def order(customer: str, product: str, quantity: int) -> None:
    request = Request(
        os.environ["API_URL"] + "/orders",
        data=json.dumps({"customer": customer, "product": product, "quantity": quantity}).encode(),
        headers={
            "Authorization": f"Bearer {os.environ['API_TOKEN']}",
            "Content-Type": "application/json",
        },
    )
    with opener.open(request, timeout=30) as response:
        receipt = json.load(response)
    print(
        f"order {receipt['id']}: {quantity} x {product} for {customer}, "
        f"{receipt['cents'] / 100:.2f} with {receipt['tax_percent']}% tax"
    )


if __name__ == "__main__":
    order("Ada", "teapot", 1)
    order("Emmy", "mug", 4)
