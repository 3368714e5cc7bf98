import json

EXAMPLES = ("revl schema > revl.schema.json",)


def schema() -> int:
    """Print the manifest's JSON Schema, for editors."""
    from revl.manifest.json_schema import json_schema

    print(json.dumps(json_schema(), indent=2))
    return 0
