import json
from typing import Annotated

from revl.cli.parsing.options import flag

EXAMPLES = ("revl schema > revl.schema.json", "revl schema --local > revl.local.schema.json")


def schema(
    local: Annotated[bool, flag("--local", "Print the schema of revl.local.toml instead.")] = False,
) -> int:
    """Print the manifest's JSON Schema, for editors."""
    from revl.manifest.syntax.json_schema import json_schema

    print(json.dumps(json_schema(local), indent=2))
    return 0
