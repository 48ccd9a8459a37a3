import pytest
import torch

from fedcore.device import choose_device
from fedcore.errors import DeviceError

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU that works")


@pytest.fixture(autouse=True)
def a_gpu_that_is_counted_but_cannot_be_used(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def test_auto_takes_the_cpu_and_says_so(logged):
    assert choose_device("auto") == torch.device("cpu")
    assert "cuda:0 cannot be used" in logged.text


def test_asking_for_it_is_a_clear_error():
    with pytest.raises(DeviceError, match="cuda:0 cannot be used"):
        choose_device("cuda")
