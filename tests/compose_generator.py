"""Seeded Compose projects that mix the syntax of every setting with every way to merge."""

import json
import random

VARIABLES = {"SET": "from caller", "EMPTY": "", "BOTH": "caller", "PORT": "4100"}
_NAMES = ["SET", "EMPTY", "BOTH", "UNSET", "A", "B", "C"]
_PLAIN = (
    "no on ~ 010 08 0x1F 0o17 0b11 1_000 1.0 1.50 -0.0 +7 .5 1e3 1e6 1234567.0 0.00001 True FALSE "
    "59:59 1.2.3 99999999999999999999 18446744073709551615 123e4567 0e1 a#b"
)


def generate(seed):
    """The files by name. compose.yaml and override.yaml are the ones to read."""
    return _Generator(seed).files()


class _Generator(random.Random):
    def some(self, make, most=3):
        return [make() for _ in range(self.randint(0, most))]

    def template(self, depth=0):
        def part():
            name, operator = self.choice(_NAMES), self.choice([":-", "-", ":+", "+"])
            nested = f"${{{name}{operator}{self.template(depth + 1)}}}" if depth < 2 else "x"
            return self.choice(
                [f"${name}", f"${{{name}}}", nested, nested, "$$", "$.", "a#", *" =:-/"]
            )

        return "".join(self.some(part))

    def env_file(self):
        def line():
            inner = self.choice(["", " # no", "\\n", "\\\\", "\\t", "\\$A", "\nmore", "\\q"])
            value = self.choice(
                [
                    self.template(),
                    f'"{self.template()} {inner}\\""',
                    f"'{self.template()} {inner}\\''",
                ]
            )
            start = self.choice(["", "", "export ", "  "]) + self.choice(_NAMES[2:3] + _NAMES[4:])
            ending = self.choice(["", "", " # comment", "  "])
            assignment = start + self.choice(["=", "=", " = ", ": "]) + value + ending
            return self.choice([assignment] * 5 + [start, "", "# A=1"])

        return "\n".join(self.some(line, 8)) + "\n"

    def environment(self):
        names = self.sample(_NAMES, self.randint(0, 4))
        if self.random() < 0.4:
            return json.dumps([self.choice([one, f"{one}={self.template()}"]) for one in names])
        values = [json.dumps(self.template()), self.choice(_PLAIN.split()), "!reset null"]
        return (
            "".join(f"\n      {one}: {self.choices(values, [4, 4, 1])[0]}" for one in names) or "{}"
        )

    def command(self):
        words = [
            "run",
            "'a b'",
            '"c \\" d"',
            "''",
            "e\\ f",
            "--x=$PORT",
            "$$A",
            "&&",
            "2>x",
            "'\\'",
        ]
        chosen = self.some(lambda: self.choice(words), 5)
        return json.dumps(self.choice([chosen, " ".join(chosen), " ".join(chosen), None]))

    def pick(self, *choices):
        return json.dumps(self.sample(choices, self.randint(0, min(3, len(choices)))))

    def service(self, earlier, extends, has_image):
        def depends_on():
            name, required = self.choice(earlier), self.choice([{}, {"required": False}])
            return json.dumps(
                self.choice([[name], {name: {"condition": "service_started", **required}}])
            )

        makers = {
            "environment": self.environment,
            "command": self.command,
            "entrypoint": self.command,
            "env_file": lambda: self.pick(
                "one.env", "two.env", {"path": "none.env", "required": False}
            ),
            "ports": lambda: self.pick(
                80,
                "59:59",
                "${PORT}:80",
                "${UNSET}:81",
                "127.0.0.1::82/udp",
                "[::1]:83:83",
                "90-92:190-192",
                "70-75:84",
                {"target": 80, "published": "4100"},
                {"target": 85, "published": 86, "host_ip": "127.0.0.1"},
            ),
            "volumes": lambda: self.pick(
                self.choice(["./a:/a:ro", "../b:/a"]),
                self.choice(["data:/b/", "/b/"]),
                self.choice(["~/c:/c", {"type": "tmpfs", "target": "/c"}]),
                {"type": "bind", "source": "d", "target": "/d"},
            ),
            "tmpfs": lambda: self.pick("/run", "/tmp:size=1m"),
            "profiles": lambda: self.pick("debug", "tools"),
            "hostname": lambda: self.choice(["one", "two"]),
            "networks": lambda: f"{{default: {{aliases: {self.pick('x', 'y')}}}}}",
            "deploy": lambda: f"{{replicas: {self.randint(0, 3)}}}",
            "secrets": lambda: self.pick("key", {"source": "key", "target": "other"}),
        }
        if earlier:
            makers["depends_on"] = depends_on
        lines = ["image: " + self.choice(["a:1", "${UNSET:-b}:2"])] if has_image else ["tty: true"]
        if extends and self.random() < 0.5:
            lines.append(f"extends: {json.dumps(self.choice(extends))}")
        for key, make in makers.items():
            if self.random() < (0.8 if key == "environment" else 0.4):
                tag, value = self.choices(["", "!override ", "!reset "], [8, 1, 1])[0], make()
                if tag and (value[0] not in "[{\n" or "!reset" in value):
                    tag = ""
                lines.append(f"{key}: {tag}{value}")
        return "".join(f"    {line}\n" for line in lines)

    def services(self, prefix, bases=(), has_image=True):
        names = [f"{prefix}{number}" for number in range(5)]
        text = "services:\n"
        for index, name in enumerate(names):
            # No chains: Compose 5.5 loses an entry that repeats one from two steps up.
            extends = [*bases, *names[:2]] if has_image and index >= 2 else []
            earlier = [] if prefix == "base" else names[:index]
            text += f"  {name}:\n" + self.service(earlier, extends, has_image)
        return text

    def files(self):
        bases = [{"file": "lib/base.yaml", "service": f"base{number}"} for number in range(2)]
        top = "include: [part/compose.yaml]\nvolumes: {data: }\nsecrets: {key: {file: key}}\n"
        files = {
            "compose.yaml": top + self.services("main", bases),
            "override.yaml": self.services(self.choice(["main", "main", "part"]), has_image=False),
            "lib/base.yaml": self.services("base"),
            "part/compose.yaml": self.services("part"),
        }
        for folder in ("", "lib/", "part/"):
            files |= {folder + name: self.env_file() for name in (".env", "one.env", "two.env")}
        return files
