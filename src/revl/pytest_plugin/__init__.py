"""The pytest fixtures `revl_stack`, `revl_db` and `revl_clean_stack`.

pytest loads this in every project, so it imports nothing and hooks into no test until it is used.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from revl.client.embed.stack import Stack


def pytest_addoption(parser: "pytest.Parser") -> None:
    parser.addini("revl_manifest", "the manifest of revl_stack, or its folder, from the rootdir")
    parser.addini("revl_components", "boot only these, and what they need", "args")
    parser.addini("revl_db_server", "the server that revl_db copies, if there are several")
    parser.addini("revl_shared", "join the ordinary stack and its data", "bool", False)
    parser.addini("revl_early", "boot before conftest.py and the tests are imported", "bool", False)


@pytest.hookimpl(tryfirst=True)  # before pytest-django reads its settings
def pytest_load_initial_conftests(early_config: "pytest.Config") -> None:
    given = early_config.known_args_namespace
    if early_config.getini("revl_early") and not (given.help or given.version):
        from revl.pytest_plugin.session import boot_early

        boot_early(early_config)


@pytest.fixture(scope="session")
def revl_stack(pytestconfig: "pytest.Config") -> Iterator["Stack"]:
    """A private revl stack for the session, with its variables in os.environ."""
    from revl.pytest_plugin.session import stack_for_fixture

    yield from stack_for_fixture(pytestconfig)


@pytest.fixture
def revl_db(request: "pytest.FixtureRequest", revl_stack: "Stack") -> Iterator[str]:
    """The URL of a database for this test alone, as `init` and `setup` left it."""
    from revl.pytest_plugin.session import as_test_failure

    if "revl_clean_stack" in request.fixturenames:  # or it would undo what other fixtures write
        request.getfixturevalue("revl_clean_stack")
    with as_test_failure(), revl_stack.clone(request.config.getini("revl_db_server")) as url:
        yield url


@pytest.fixture
def revl_clean_stack(pytestconfig: "pytest.Config", revl_stack: "Stack") -> "Stack":
    """`revl_stack`, with new data in each of its servers."""
    from revl.pytest_plugin.session import clean

    clean(pytestconfig, revl_stack)
    return revl_stack
