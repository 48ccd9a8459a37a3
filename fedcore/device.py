"""Choose the device that a site trains on, and its number of threads."""

from collections.abc import Mapping

import torch

from fedcore.errors import DeviceError
from fedcore.log import log

CORES = torch.get_num_threads()  # before any site changes it; OMP_NUM_THREADS sets it
LARGE_SITE = 250_000  # nodes and edges


def default_threads(counts: Mapping[str, int], cores: int) -> int:
    """Thread counts decide the last bits, and a small site gains nothing from more than one."""
    return cores if counts["nodes"] + counts["edges"] >= LARGE_SITE else 1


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
    return _tried(torch.device("cuda", index), insist=name != "auto")


def _tried(device: torch.device, insist: bool) -> torch.device:
    """PyTorch also counts a GPU whose driver, memory or architecture keeps it from working."""
    try:
        torch.ones(1, device=device).add(1).item()
    except (AssertionError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        if insist:
            raise DeviceError(f"{device} cannot be used ({reason}). Use device=cpu.") from error
        log.warning("%s cannot be used (%s), so the CPU takes its place.", device, reason)
        return torch.device("cpu")
    return device
