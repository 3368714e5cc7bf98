import pytest
from tiny_channel import box_for, served


@pytest.fixture
def channel():
    with served() as channel:
        yield channel


@pytest.fixture
def box(channel):
    with box_for(channel) as box:
        yield box
