"""`extensions` and `buckets` are there before `init` and `setup`, also on old data."""

import pytest
from server_cases import Database, allow_fetching

LIST = "psql -XAtc 'SELECT extname FROM pg_extension ORDER BY 1'"
NOTE = f"note $({LIST})"


@pytest.mark.parametrize("password", ["", "secret"])
def test_extensions_reach_new_and_old_data(open_box, password):
    options = {"password": password, "database": "shop", "init": NOTE}
    db = Database(open_box, "postgres", **options, extensions=["pg_trgm"])
    db.boot()
    assert open_box.take_events() == ["pg_trgm plpgsql"]
    db.declare(**options, extensions=["pg_trgm", "earthdistance"], setup=NOTE)
    db.boot()
    assert open_box.take_events() == ["cube earthdistance pg_trgm plpgsql"]
    db.declare(**options, extensions=["nonesuch"])
    assert "nonesuch" in db.boot(code=1)
    open_box.revl("teardown")


@pytest.mark.matrix
@pytest.mark.timeout(600)
def test_extensions_are_fetched_for_data_that_had_none(open_box, shared_caches):
    db = Database(open_box, "postgres", "17")
    allow_fetching(open_box, shared_caches)
    db.boot()
    db.add("mine")
    query = "SELECT '[0,3]'::vector <-> '[4,0]', ST_Distance('POINT(0 5)'::geometry, 'POINT(12 0)')"
    db.declare(extensions=["vector", "postgis"], setup=f'note $(psql -XAtc "{query}")')
    db.boot()
    assert (open_box.events(), db.words()) == (["5|13"], {"mine"})
    open_box.revl("teardown")
    db.declare(setup=f'note $(psql -XAtc "{query}") again')
    db.boot()
    assert open_box.events()[1:] == ["5|13 again"]
    open_box.revl("teardown")


def test_data_of_an_installed_postgres_is_not_given_to_a_fetched_one(open_box):
    db = Database(open_box, "postgres")
    db.boot()
    db.add("mine")
    db.declare(extensions=["vector"])
    assert "pgvector needs the fetched postgres" in db.boot(code=1)
    assert db.words() == {"mine"}
    open_box.revl("teardown")


@pytest.mark.matrix
@pytest.mark.timeout(600)
def test_buckets_reach_new_and_old_data(open_box, shared_caches):
    note = "note $(mc ls local | sed 's/.* //')"
    db = Database(open_box, "minio", "2025", buckets=["one"], init=note)
    allow_fetching(open_box, shared_caches)
    db.boot()
    db.declare(buckets=["one", "two"], init=note, setup=note)
    db.boot()
    assert open_box.events() == ["one/", "one/ two/"]
    db.declare(buckets=["Not_Valid"])
    assert "Not_Valid" in db.boot(code=1)
    open_box.revl("teardown")
