import ipaddress
import os
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["NO_GCE_CHECK"] = "true"
for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[variable]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


def is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in (None, "localhost")


@pytest.fixture(scope="session")
def refused_hosts():
    """Let sockets reach this machine only, and record every other attempt."""
    refused = []

    def check(host):
        if not is_loopback(host):
            refused.append(host)
            raise ConnectionRefusedError(f"tests may not contact {host}")

    def guarded(connect):
        def guard(self, address):
            if self.family in (socket.AF_INET, socket.AF_INET6):
                check(address[0])
            return connect(self, address)

        return guard

    def look_up(host, *args, real=socket.getaddrinfo, **kwargs):
        check(host)
        return real(host, *args, **kwargs)

    def default_credentials(*_args, **_kwargs):
        check("this machine's default Google credentials")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("google.auth.default", default_credentials)
        patch.setattr(socket.socket, "connect", guarded(socket.socket.connect))
        patch.setattr(socket.socket, "connect_ex", guarded(socket.socket.connect_ex))
        patch.setattr(socket, "getaddrinfo", look_up)
        yield refused


@pytest.fixture(autouse=True)
def stays_offline(refused_hosts):
    """Some clients turn a refused connection into a warning, so fail on the record."""
    yield
    attempts, refused_hosts[:] = list(refused_hosts), []
    assert not attempts, f"the test tried to contact {attempts}"
