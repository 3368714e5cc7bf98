"""Patterns mean what they do to `re`, and none can search for ever."""

import re

import pytest

from revl.core.errors import RevlError
from revl.host.output import log_filter
from revl.host.output.pattern_search import compile_search

PATTERNS = [
    *("ready", "(?i)READY", "a|b", "a{2}", "^a{,1}$", "a{1, 2}", "(?x) a {1, 2}", r"\{e}+"),
    *("ready{e}", "(?:ready){e<=1}", "[[:digit:]]+", r"\[:+", r"\N{DIGIT ONE}+", "[a&&b]+"),
]
LINES = ["", "ready", "reedy", "ready{e}", "a", "aa", "a{1, 2}", "a{1,2}", "1", "d]", "[:", "&"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_matches_the_lines_that_it_does_in_re(pattern):
    search = compile_search(pattern)
    found = [line for line in LINES if search([line], 60)]
    assert found == [line for line in LINES if re.search(pattern, line)]


def test_grep_gives_up_on_an_endless_search(monkeypatch):
    monkeypatch.setattr(log_filter, "_MOST_SECONDS", 0.01)
    with pytest.raises(RevlError, match=r"--grep: .* on one line"):
        log_filter.LogFilter("(a|aa)+$").accepts(0, b"a" * 60 + b"!")
