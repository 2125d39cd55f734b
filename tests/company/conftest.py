from contextlib import closing

import pytest

from postgres_kit import Postgres

ADMIN_TOKEN = "an-admin-token-that-every-replica-is-given"


@pytest.fixture
def own_postgres():
    """One that the test may stop."""
    with closing(Postgres()) as server:
        yield server


@pytest.fixture
def replica(machine, tmp_path_factory):
    """Starts a server that shares only its database with the others."""

    def start(url, *args, data_dir=None, token=ADMIN_TOKEN, **options):
        data_dir = data_dir or tmp_path_factory.mktemp("replica")
        env = {"SKILLGROVE_ADMIN_TOKEN": token} if token else {}
        return machine.serve(*args, "--database", url, "--data-dir", data_dir, env=env, **options)

    return start
