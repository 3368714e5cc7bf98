import json

EXAMPLES = ("revl schema > revl.schema.json",)


def schema() -> None:
    """Print the manifest's JSON Schema, for editors."""
    from pydantic import TypeAdapter

    from revl.manifest.schema import ManifestTable

    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    print(
        json.dumps(
            draft | TypeAdapter(ManifestTable).json_schema() | {"title": "revl.toml"}, indent=2
        )
    )
