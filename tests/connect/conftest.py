import pytest

from adopt_kit import Setup


@pytest.fixture
def claude(machine):
    return Setup(machine, "claude-code")
