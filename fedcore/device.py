"""Choose the device that a site trains on."""

import torch

from fedcore.errors import DeviceError


def choose_device(name: str, slot: int = 0) -> torch.device:
    """Resolve `auto`, `cpu`, `cuda` or `cuda:N`. Simulated sites share out GPUs by `slot`."""
    found = torch.cuda.device_count()
    if name == "cpu" or (name == "auto" and not found):
        return torch.device("cpu")
    index = int(name.removeprefix("cuda:")) if ":" in name else slot % max(found, 1)
    if index >= found:
        raise DeviceError(
            f"device={name} was asked for, but PyTorch {torch.__version__} finds {found} CUDA "
            "devices here. Use device=cpu, or install a CUDA build of PyTorch and its driver."
        )
    return torch.device("cuda", index)
