"""`revl plan --commands` has every command in full, and a dry run only those that users wrote."""

MANIFEST = """
    [component.db]
    use = "redis"
    with = { setup = "note seeded" }
    [component.own]
    use = "redis"
    run = "serve own"
    [component.a]
    up = ["note", "two words", "\\u001b[8m"]
    down = "note first\\nnote second"
"""


def test_plan_prints_commands_and_a_dry_run_names_built_in_ones(box):
    box.script("redis-server", "echo v=7.0.0")
    shown = box.write(MANIFEST).revl("plan", "--commands").stdout
    assert "\n  up: note 'two words' '\\x1b[8m'\n  down:\n    note first\n    note second" in shown
    assert "[setup] up: note seeded" in shown and "requirepass" in shown
    assert "note" not in box.revl("plan").stdout
    assert box.json("plan", "a", "--commands")["components"]["a"]["commands"] == [
        {"key": "up", "step": None, "command": ["note", "two words", "\x1b[8m"]},
        {"key": "down", "step": None, "command": "note first\nnote second"},
    ]
    assert "--format" in box.revl("plan", "--commands", "--format", "dot", code=2).stderr
    commands = {one["name"]: one["commands"] for one in box.json("boot", "--dry-run")["actions"]}
    assert commands["db"] == ["run: (redis, built in)", "up: note seeded"]
    assert commands["own"][-1] == "run: serve own"
