"""On a GPU a step is hundreds of small kernels, and launching them costs more than running them.

Every step of a site has the same shapes, so it is recorded once as a CUDA graph and replayed.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


class Workspace:
    """GPU memory that recordings can share, since they are replayed one at a time."""

    def __init__(self, device: torch.device) -> None:
        self.stream = torch.cuda.Stream(device)
        self.pool = torch.cuda.graph_pool_handle()


def record(
    work: Callable[[], Tensor], changed: Sequence[Tensor], workspace: Workspace
) -> Callable[[], Tensor]:
    """Return a replay of `work`, which may alter the `changed` tensors in place and no others.

    The work is rehearsed once, so that whatever it makes lazily exists, and that is undone.
    """
    stream, recording = workspace.stream, torch.cuda.CUDAGraph()
    before = [tensor.detach().clone() for tensor in changed]
    with torch.cuda.device(stream.device):
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            work()
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(recording, workspace.pool, stream, "thread_local"):
            result = work()
    for tensor, value in zip(changed, before, strict=True):
        tensor.detach().copy_(value)

    def replay() -> Tensor:
        recording.replay()
        return result.clone()

    return replay
