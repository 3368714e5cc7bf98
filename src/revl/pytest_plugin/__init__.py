"""The pytest fixture `revl_stack`.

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
