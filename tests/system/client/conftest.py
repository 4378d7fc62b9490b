import pytest
from stores import write_store


@pytest.fixture(scope="session")
def make_store(tmp_path_factory):
    """Makes a new state directory of the given stores.window()s."""
    return lambda *windows: write_store(tmp_path_factory.mktemp("store"), *windows)
