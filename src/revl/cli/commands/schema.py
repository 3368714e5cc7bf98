import json
from typing import Annotated

from revl.cli.parsing.options import flag

EXAMPLES = ("revl schema > revl.schema.json", "revl schema --local > revl.local.schema.json")


def schema(
    local: Annotated[bool, flag("--local", "Print the schema of revl.local.toml instead.")] = False,
    kind: Annotated[
        bool, flag("--kind", "Print the schema of a file that defines a kind of server.")
    ] = False,
) -> int:
    """Print the manifest's JSON Schema, for editors.

    Save it as revl.schema.json, and make `#:schema ./revl.schema.json` the first line of revl.toml.
    An editor that uses Taplo then completes and checks the keys.
    """
    from revl.core.errors import UsageError
    from revl.manifest.kinds.schema import REQUIRED, KindTable
    from revl.manifest.syntax.json_schema import json_schema, table_schema

    if local and kind:
        raise UsageError("--local and --kind are two schemas; use only one of them")
    if kind:
        document = table_schema(KindTable, "A kind of server", [REQUIRED, ["based_on"]])
    else:
        document = json_schema(local)
    print(json.dumps(document, indent=2))
    return 0
