"""Import `earth_engine` and `stand_in_server` into a conftest or a test file."""

import ee
import googleapiclient.http
import pytest

from tests.gee.standin import StandIn
from tests.gee.standin.wiring import wire


@pytest.fixture(scope="session")
def stand_in_server(refused_hosts):
    with StandIn() as server:
        yield server


@pytest.fixture
def earth_engine(stand_in_server, monkeypatch):
    """An empty stand-in that the client is wired to but has not yet signed in to."""
    server = stand_in_server
    server.reset()
    wire(server.url, monkeypatch.setattr, server.credentials.append)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
    # The client waits a random share of up to 32 seconds between its retries.
    monkeypatch.setattr(googleapiclient.http, "random", type("Hasty", (), {"random": lambda: 1e-3}))
    yield server
    ee.Reset()
    assert not server.refused_hosts(), "a subprocess tried to leave this machine"
    assert not server.crashes, server.crashes[0]
