import pytest

from fedcore.secure.keys import RunKey
from fedcore.secure.sums import RunningSum, Vault


@pytest.fixture(scope="session")
def key():
    return RunKey.generate()


@pytest.fixture(scope="session", params=[True, False], ids=["encrypted", "plain"])
def vault(request, key):
    return Vault(key, encrypt=request.param)


@pytest.fixture(scope="session")
def add_up(key):
    """What the coordinator does with the sites' blobs."""

    def add_up(blobs):
        running = RunningSum(key.fingerprint)
        for blob in blobs:
            running.add(blob)
        return running.total()

    return add_up
