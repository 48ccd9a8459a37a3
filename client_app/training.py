"""Run a job's steps at a site, with a checkpoint after each."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

from client_app.job import Job, Setup
from client_app.post import Post, SealedPost
from client_app.unchanged import check_unchanged
from fedcore.arrays import under
from fedcore.messages import NEXT_PART, Reply, Request
from fedcore.seeds import derive_seed


class Training:
    """A site's job as it was after the exchange numbered `serial`."""

    def __init__(self, setup: Setup[Any], post: Post, serial: int) -> None:
        self.setup = setup
        self.post = post
        self.serial = serial
        check_unchanged(setup.name, setup.data, setup.shelf)
        with self._repeatable("build"):
            self.job = _build_job(setup)
        # 0 until one of its steps has been counted.
        if serial:
            arrays, facts = setup.shelf.get(f"after-{serial}")
            self.job.restore(under("job.", arrays))
            post.restore(under("post.", arrays), facts)

    def answer(self, request: Request) -> Reply:
        if request.step == NEXT_PART and isinstance(self.post, SealedPost):
            reply = self.post.next_part(request)
        else:
            with self._repeatable(request.position):
                outbox = getattr(self.job, request.step)(self.post.receive(request))
            reply = self.post.send(outbox, request)
        self._checkpoint(request)
        return reply

    def _checkpoint(self, request: Request) -> None:
        """Save the new state beside the committed one, since this reply may never be counted."""
        held, facts = self.post.state()
        arrays = {f"job.{name}": array for name, array in self.job.state().items()}
        arrays |= {f"post.{name}": array for name, array in held.items()}
        self.setup.shelf.put(f"after-{request.serial}", arrays, facts)
        self.setup.shelf.discard("after-", {f"after-{request.serial}", f"after-{request.after}"})
        self.serial = request.serial

    @contextmanager
    def _repeatable(self, step: int | str) -> Iterator[None]:
        """Fix the randomness and the thread counts, which also decide the last bits."""
        settings, device = self.setup.settings, self.setup.device
        seed = derive_seed(settings.seed, self.setup.name, step)
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.set_device(device)
            torch.cuda.manual_seed(seed)
        torch.set_num_threads(settings.threads)
        with _thread_pools().limit(limits=settings.threads):
            yield


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _build_job(setup: Setup[Any]) -> Job:
    if setup.settings.task == "anomaly":
        from client_app.anomaly.job import AnomalyJob

        return AnomalyJob(setup)
    from client_app.nodes.modes import JOBS

    return JOBS[setup.settings.neighbors](setup)
