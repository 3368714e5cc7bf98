"""Ports, volumes and commands that are written as one string. A bad one raises ValueError."""

import re

from revl.manifest.compose.model import Port, Volume


def parse_ports(text: str) -> list[Port]:
    """`[[HOST_IP:]PUBLISHED:]TARGET[/PROTOCOL]`, where either port may be a range."""
    rest, _, container = text.rpartition(":")
    host_ip, _, published = rest.rpartition(":")
    target, _, protocol = container.partition("/")
    host_ip, protocol = host_ip.strip("[]"), protocol.lower() or "tcp"
    if protocol not in ("tcp", "udp", "sctp"):
        raise ValueError(f"'{protocol}' is not tcp, udp or sctp")
    if host_ip and ":" not in host_ip and not re.fullmatch(r"[0-9]+(\.[0-9]+){3}", host_ip):
        raise ValueError(f"'{host_ip}' is not an IP address")
    targets = port_range(target)
    if len(targets) == 1 or not published:
        return [port_of(one, published, host_ip, protocol) for one in targets]
    if len(port_range(published)) != len(targets):
        raise ValueError(f"the ranges {published} and {target} differ in length")
    pairs = zip(targets, port_range(published), strict=True)
    return [Port(inner, outer or None, host_ip, protocol) for inner, outer in pairs]


def port_of(target: int, published: str, host_ip: str, protocol: str) -> Port:
    choices = port_range(published or "0")
    last = choices[-1] if len(choices) > 1 else None
    return Port(target, choices[0] or None, host_ip, protocol, last)


def port_range(text: str) -> range:
    found = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", text)
    if not found or not int(found[1]) <= int(found[2] or found[1]) <= 65535:
        raise ValueError(f"'{text}' is not a port or a range of ports")
    return range(int(found[1]), int(found[2] or found[1]) + 1)


def parse_volume(text: str) -> Volume:
    """`[SOURCE:]TARGET[:OPTIONS]`. A single letter before a colon is a Windows drive."""
    parts: list[str] = []
    for part in text.split(":"):
        if parts and len(parts[-1]) == 1 and parts[-1].isalpha():
            parts[-1] += f":{part}"
        else:
            parts.append(part)
    if len(parts) > 3 or not all(parts):
        raise ValueError(f"'{text}' is not SOURCE:TARGET or SOURCE:TARGET:OPTIONS")
    if len(parts) == 1:
        return Volume("volume", "", parts[0])
    is_path = parts[0].startswith((".", "/", "~", "\\\\")) or ":" in parts[0]
    return Volume("bind" if is_path else "volume", parts[0], parts[1])


def split_words(command: str) -> tuple[str, ...]:
    """As Compose does. No shell is involved, and an operator ends the command."""
    words: list[str] = []
    word: str | None = None
    quote = ""  # what closes the open quote or substitution
    characters = iter(command)
    for character in characters:
        if character == "\\" and quote != "'":
            character = next(characters, "")
            if not character:
                raise ValueError("it ends in a backslash")
            character = {"n": "\n", "t": "\t"}.get(character, character)
        elif quote:
            if character == quote:
                character = character.strip("'\"")
                quote = ""
        elif character in " \t\r\n":
            if word is not None:
                words.append(word)
            word = None
            continue
        elif character in "'\"":
            quote, character = character, ""
        elif character == "`":
            quote = "`"
        elif character == "(" and word and word.endswith("$"):
            quote = ")"
        elif character in "()":
            raise ValueError("a parenthesis needs quotes")
        elif character in ";&|<>":
            if character == ">" and word and word.isdecimal():
                word = None  # the descriptor in `2>file`
            break
        word = (word or "") + character
    if quote:
        raise ValueError(f"a closing {quote} is missing")
    return tuple(words if word is None else [*words, word])
