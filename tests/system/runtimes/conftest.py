import pytest
from interpreters import HZ
from recorder import Recorder


@pytest.fixture(scope="module")
def recorder():
    with Recorder(window="1s", frequency=HZ) as started:
        yield started
