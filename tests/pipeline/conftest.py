from tests.gee.standin.fixtures import earth_engine, stand_in_server  # noqa: F401
