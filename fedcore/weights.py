"""A model's weights as one flat array for averaging, and its state as named arrays for storing."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from fedcore.arrays import Arrays, FloatArray, under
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
    state = module.state_dict(prefix=prefix)
    return {name: value.numpy(force=True).copy() for name, value in state.items()}


def load_module_state(module: nn.Module, state: Arrays, prefix: str = "") -> None:
    """Undo `module_state`, in place. Arrays whose names do not start with `prefix` are ignored."""
    tensors = {name: torch.tensor(array) for name, array in under(prefix, state).items()}
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        raise StorageError(f"The stored weights do not fit the model: {error}") from error
