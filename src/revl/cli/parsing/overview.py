"""What `revl --help` prints. It is written here, as typer would take longer to load."""

from revl.cli.parsing.parameters import GROUPS, load_command

_OPENING = """\
Usage: revl COMMAND [OPTIONS]

Start a project's databases, services and setup tasks in dependency order, and
clean up after them.

revl reads the project's Compose file, or a manifest named revl.toml. Each thing
that it starts is a component, and together they are a stack. With a Compose
file, begin with `revl boot`. Otherwise, begin with `revl init`.
"""
_CLOSING = """
Options:
  -h, --help            Show this help.
  --version             Show the version.
  --install-completion  Set up tab completion for your shell.
  --show-completion     Print the script for tab completion instead.

`revl COMMAND --help` shows a command's options and examples."""


def overview() -> str:
    lines = [_OPENING.rstrip()]
    for title, names in GROUPS.items():
        lines += ["", f"{title}:"]
        lines += [f"  {name:<10}" + load_command(name).help.partition("\n")[0] for name in names]
    return "\n".join([*lines, _CLOSING])
