"""Clients for the servers that come with none that can log in: `wire_clients.py NAME [WORD]`."""

import json
import os
import socket
import sys

USER, PASSWORD = os.environ["user"], os.environ["password"]  # noqa: SIM112


def memcached(stream, word):
    def store(verb, key, value):
        data = value.encode()
        stream.write(f"{verb} {key} 0 0 {len(data)}\r\n".encode() + data + b"\r\n")
        stream.flush()
        return stream.readline() == b"STORED\r\n"

    if PASSWORD:
        assert store("set", "login", f"{USER} {PASSWORD}")
    if word:
        assert store("add", "words", word) or store("append", "words", f" {word}")
        return
    stream.write(b"get words\r\n")
    stream.flush()
    if (line := stream.readline()) != b"END\r\n":
        assert line.startswith(b"VALUE"), line
        print(stream.readline().decode())


def nats(stream, word):
    def request(subject, text):
        stream.write(f"PUB {subject} reply {len(text)}\r\n{text}\r\n".encode())
        stream.flush()
        while not (line := stream.readline()).startswith(b"MSG"):
            assert line and not line.startswith(b"-ERR"), line
        return json.loads(stream.readline())

    login = json.dumps({"user": USER, "pass": PASSWORD, "verbose": False})
    stream.write(f"CONNECT {login}\r\nSUB reply 1\r\n".encode())
    if word:
        request("$JS.API.STREAM.CREATE.words", '{"name": "words", "subjects": ["word.*"]}')
        assert "seq" in request(f"word.{word}", "")
    else:
        info = request("$JS.API.STREAM.INFO.words", '{"subjects_filter": "word.*"}')
        print(*(subject.removeprefix("word.") for subject in info["state"]["subjects"]))


if __name__ == "__main__":
    name, word = [*sys.argv, ""][1:3]
    with socket.create_connection(("127.0.0.1", int(os.environ["port"])), 30) as connection:  # noqa: SIM112
        {"memcached": memcached, "nats": nats}[name](connection.makefile("rwb"), word)
