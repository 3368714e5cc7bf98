import pytest
from agent_frameworks import FRAMEWORKS
from agent_workspace import Workspace


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(params=FRAMEWORKS)
def agent(request):
    return FRAMEWORKS[request.param]
