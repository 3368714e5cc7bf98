"""The generated passwords that this process keeps out of logs and failure messages.

A supervisor or a keeper serves one stack, so one list does for all that it writes.
"""

MASK = b"********"

_secrets: list[bytes] = []


def hide(secret: str) -> bool:
    """Tells whether it is a new one."""
    is_new = secret.encode() not in _secrets
    if is_new:
        _secrets.append(secret.encode())
    return is_new


def masked(text: bytes) -> bytes:
    for secret in _secrets:
        text = text.replace(secret, MASK)
    return text


def unfinished_secret(text: bytes) -> bytes:
    """The longest end of the text with which a secret starts."""
    starts = (secret[:size] for secret in _secrets for size in range(len(secret)))
    return max(filter(text.endswith, starts), key=len, default=b"")
