import json
import time
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest


@pytest.fixture
def jobs(revl_stack):
    """Lists the jobs, or queues one. Each test starts with none."""
    revl_stack.boot("reset-db")
    url = f"http://127.0.0.1:{revl_stack.env['API_PORT']}/jobs"

    def call(text=None):
        with urlopen(url, text and text.encode()) as response:
            return json.load(response)

    return call


def finished(jobs):
    deadline = time.monotonic() + 30
    while any(job["words"] is None for job in jobs()):
        assert time.monotonic() < deadline, "the workers did not finish"
        time.sleep(0.05)
    return jobs()


def test_a_worker_counts_the_words(jobs):
    jobs("it's three words")
    assert [job["words"] for job in finished(jobs)] == [3]


def test_one_worker_is_enough(jobs, revl_stack):
    revl_stack.stop("worker.1")
    try:
        jobs("a")
        jobs("b")
        assert [job["worker"] for job in finished(jobs)] == [2, 2]
    finally:
        revl_stack.start("worker.1")


def test_jobs_survive_an_outage_of_the_database(jobs, revl_stack):
    jobs("kept")
    revl_stack.stop("db")
    try:
        with pytest.raises(HTTPError, match="503"):
            jobs()
    finally:
        revl_stack.start("db")
    assert [job["text"] for job in jobs()] == ["kept"]
