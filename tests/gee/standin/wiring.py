"""Points the real client at the stand-in, and keeps it from reaching anything else.

This file imports nothing of the tests, so that a subprocess can load it on its own.
"""

import ipaddress
import os
import socket
from pathlib import Path

PROJECT = "demo-project"
URL_VARIABLE = "EARTH_ENGINE_STAND_IN"
REFUSALS_VARIABLE = "EARTH_ENGINE_STAND_IN_REFUSALS"


def guard_sockets(record):
    """Refuse all but loopback for the rest of this process, and write down each attempt."""
    os.environ["NO_GCE_CHECK"] = "true"
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]

    def check(host):
        try:
            allowed = ipaddress.ip_address(host).is_loopback
        except ValueError:
            allowed = host in (None, "localhost")
        if not allowed:
            with Path(record).open("a") as file:
                file.write(f"{host}\n")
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

    socket.socket.connect = guarded(socket.socket.connect)
    socket.socket.connect_ex = guarded(socket.socket.connect_ex)
    socket.getaddrinfo = look_up


def wire(url, replace=setattr, sign_in=lambda credentials: None):
    """Make every `ee.Initialize` go to `url` anonymously. `sign_in` sees what it was given."""
    import ee
    from google.auth.credentials import AnonymousCredentials

    real = ee.Initialize
    stand_in = url

    def initialize(credentials="persistent", url=None, **options):
        assert url in (None, stand_in), f"tests may not contact {url}"
        sign_in(credentials)
        real(AnonymousCredentials(), url=stand_in, **options)

    def forbidden(*_, **__):
        raise AssertionError("tests never prompt, and never look for credentials")

    replace(ee.deprecation, "_FetchDataCatalogStac", dict)
    replace(ee.data, "get_persistent_credentials", forbidden)
    replace(ee, "Authenticate", forbidden)
    replace(ee, "Initialize", initialize)
