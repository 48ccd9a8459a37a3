"""On a GPU a step is hundreds of small kernels, and launching them costs more than running them.

Every step of a site has the same shapes, so it is recorded once as a CUDA graph and replayed.
"""

from collections.abc import Callable

import torch
from torch import Tensor


def record(work: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Run `work` once, so that whatever it makes lazily exists, and return a replay of it."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()
    torch.cuda.current_stream().wait_stream(stream)
    recording = torch.cuda.CUDAGraph()
    with torch.cuda.graph(recording, stream=stream, capture_error_mode="thread_local"):
        result = work()

    def replay() -> Tensor:
        recording.replay()
        return result.clone()

    return replay
