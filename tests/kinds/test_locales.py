"""A PostgreSQL without ICU sorts as Docker's does, on a host that lacks the compiled locale."""

import os

import pytest
from sandbox import require
from server_cases import Database, allow_fetching

ORDER = "SELECT min(w) FROM unnest('{Zebra,äpple}'::text[]) w"


@pytest.mark.timeout(600)
def test_the_locale_is_compiled_into_the_data(open_box, shared_caches):
    require(os.path.exists("/usr/share/i18n/locales/en_US"), "`locales` is not installed")
    db = Database(open_box, "postgres", "16", setup=f'note $(psql -XAtc "{ORDER}")')
    allow_fetching(open_box, shared_caches)
    for _ in range(2):
        db.boot()
        open_box.revl("teardown")
    assert open_box.events() == ["äpple"] * 2
