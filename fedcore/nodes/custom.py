"""A user's own PyG module in place of GFL-SAR, named as `package.module:Class`."""

import inspect
from collections.abc import Callable
from pkgutil import resolve_name

from torch import Tensor, nn

from fedcore.errors import SettingsError
from fedcore.nodes.architecture import Inputs

Factory = Callable[..., nn.Module]

_GIVEN: dict[str, Factory] = {}


def register(factory: Factory, name: str | None = None) -> str:
    """Let this process find `factory` by the name returned, even if it cannot be imported."""
    if not callable(factory) or isinstance(factory, nn.Module):
        raise SettingsError("`network` must be a module's class, or a function that builds one.")
    named = factory if hasattr(factory, "__qualname__") else type(factory)
    name = name or f"{named.__module__}:{named.__name__.strip('<>')}"
    _GIVEN[name] = factory
    return name


def find(name: str) -> Factory:
    try:
        return _GIVEN.get(name) or resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise SettingsError(
            f"Cannot import the network {name}: {error}. Install it or put it on PYTHONPATH. "
            "In Python, pass it as `network`."
        ) from error


class Custom(nn.Module):
    """Builds `factory(in_channels=, out_channels=)`, and calls it with `x` and `edge_index`.

    It also gets `edge_dim` and `edge_attr`, if it names them and the edges have columns.
    """

    def __init__(self, name: str, inputs: Inputs, classes: int) -> None:
        super().__init__()
        factory = find(name)
        arguments: dict[str, int | None] = {"in_channels": inputs.width, "out_channels": classes}
        try:
            if takes_edges := "edge_dim" in inspect.signature(factory).parameters:
                arguments["edge_dim"] = inputs.edge_dim or None
            self.module = factory(**arguments)
        except TypeError as error:
            raise SettingsError(
                f"The network {name} must take `in_channels` and `out_channels`: {error}"
            ) from error
        if not isinstance(self.module, nn.Module):
            raise SettingsError(f"The network {name} does not build a torch.nn.Module.")
        if any(map(nn.parameter.is_lazy, self.module.parameters())):
            raise SettingsError(f"The network {name} has lazy layers. Give each its input width.")
        self.takes_edges = takes_edges
        self.name = name
        self.classes = classes

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor | None = None) -> Tensor:
        more = {"edge_attr": edge_attr} if self.takes_edges and edge_attr is not None else {}
        logits: Tensor = self.module(x, edge_index, **more)
        if logits.shape != (len(x), self.classes):
            raise SettingsError(
                f"The network {self.name} must return logits of shape [nodes, {self.classes}], "
                f"not {list(logits.shape)}."
            )
        return logits
