import itertools

import pytest

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def registry(shared_machine, tmp_path_factory):
    """A server with no folders. Tests share it, and keep apart by using names of their own."""
    return shared_machine.serve("--data-dir", tmp_path_factory.mktemp("registry"))


@pytest.fixture
def name():
    return f"skill-{next(_numbers)}x"
