"""Federated graph learning for organisations that cannot pool their data.

>>> result = trellis.run(sites=["labs/a", "labs/b", "labs/c"])
>>> trellis.load_model(result.model_dir("a")).score("new-graphs")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedcore.errors import TrellisError

if TYPE_CHECKING:
    from trellis.checking import check
    from trellis.running import Result, run
    from trellis.scoring import Model, load_model
    from trellis.splitting import split

__all__ = ["Model", "Result", "TrellisError", "check", "load_model", "run", "split"]

# Imported on first use, so that `trellis --help` and `trellis check` start without PyTorch.
_HOMES = {
    "Model": "scoring",
    "Result": "running",
    "check": "checking",
    "load_model": "scoring",
    "run": "running",
    "split": "splitting",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'trellis' has no attribute {name!r}")
    return getattr(import_module(f"trellis.{_HOMES[name]}"), name)
