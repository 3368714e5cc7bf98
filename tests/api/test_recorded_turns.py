import pytest

import revl


def test_the_plans_match_the_workloads_reference_figures(monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath / "tests" / "benchmarks")
    from emissions import WORKLOADS, recorded_turns

    if not WORKLOADS.exists():
        pytest.skip(f"{WORKLOADS} is missing")
    turns = [
        (len(calls), revl.plan(calls, on_error="continue").depth) for calls in recorded_turns()
    ]
    assert [sum(column) for column in zip(*turns, strict=True)] == [1142, 931]
    assert sum(depth < size for size, depth in turns) == 145
    assert sum(depth > 1 for _, depth in turns) == 164
