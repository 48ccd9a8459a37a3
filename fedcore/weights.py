"""A model's weights as one flat array for averaging, and its state as named arrays for storing."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from fedcore.arrays import Arrays, FloatArray
from fedcore.errors import RunError, StorageError


@contextmanager
def initialized_from(seed: int) -> Iterator[None]:
    """Make the modules built inside depend on `seed` alone, and leave the generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def flat_weights(module: nn.Module) -> FloatArray:
    """Return a copy of all parameters, end to end. Buffers, such as BatchNorm's, are left out."""
    return nn.utils.parameters_to_vector(module.parameters()).numpy(force=True)


@torch.no_grad()
def load_flat_weights(module: nn.Module, weights: FloatArray) -> None:
    """Overwrite the parameters, in place, with what `flat_weights` gave for a module like this."""
    parameters = list(module.parameters())
    sizes = [parameter.numel() for parameter in parameters]
    if weights.shape != (sum(sizes),):
        raise RunError(f"Received {weights.size} weights for a model that shares {sum(sizes)}.")
    flat = torch.tensor(weights, dtype=parameters[0].dtype, device=parameters[0].device)
    for parameter, values in zip(parameters, flat.split(sizes), strict=True):
        parameter.copy_(values.view_as(parameter))


def module_state(module: nn.Module, prefix: str = "") -> Arrays:
    """Return a copy of all parameters and buffers, each name starting with `prefix`."""
    return {prefix + name: _copy(value) for name, value in module.state_dict().items()}


def load_module_state(module: nn.Module, state: Arrays, prefix: str = "") -> None:
    """Undo `module_state`. Arrays whose names do not start with `prefix` are ignored."""
    try:
        module.load_state_dict(_tensors_under(prefix, state))
    except RuntimeError as error:
        raise StorageError(f"The stored weights do not fit the model: {error}") from error


def optimizer_state(optimizer: Optimizer, prefix: str = "") -> Arrays:
    """Return a copy of what the optimiser has accumulated, each name starting with `prefix`."""
    return {
        f"{prefix}{index}.{name}": _copy(value)
        for index, accumulated in optimizer.state_dict()["state"].items()
        for name, value in accumulated.items()
    }


def load_optimizer_state(optimizer: Optimizer, state: Arrays, prefix: str) -> None:
    """Undo `optimizer_state`. Arrays whose names do not start with `prefix` are ignored."""
    accumulated: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, value in _tensors_under(prefix, state).items():
        index, name = key.split(".")
        accumulated[int(index)][name] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": accumulated})


def _copy(tensor: Tensor) -> np.ndarray:
    return tensor.numpy(force=True).copy()


def _tensors_under(prefix: str, state: Arrays) -> dict[str, Tensor]:
    return {
        name.removeprefix(prefix): torch.tensor(array)
        for name, array in state.items()
        if name.startswith(prefix)
    }
