"""Run a real federation, and keep what the first site or the coordinator could work out of it."""

import logging
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.sparse import csr_array

from client_app import session
from client_app.federation import Federation
from client_app.job import Site
from client_app.source import Source
from fedcore.arrays import Arrays, FloatArray
from fedcore.data.forms import SiteData
from fedcore.log import log, log_to_console
from fedcore.releases import Release, Route, catalogue
from fedcore.settings import resolve
from trellis.local import LocalGrid, node_configs, run_locally

ATTACKER = "site-0"


@dataclass
class Transcript:
    sites: dict[str, Site[Any]] = field(default_factory=dict)
    learned: Arrays = field(default_factory=dict)  # at the attacker's site
    # By release and site: each term, with the site's share of its group's training data.
    terms: dict[str, dict[str, list[tuple[FloatArray, float]]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )
    received: list[csr_array] = field(default_factory=list)  # the attacker's neighbor sums
    embeddings: dict[str, FloatArray] = field(default_factory=dict)

    def totals(self, release: str, *, without_own: bool = False) -> list[FloatArray]:
        """Return each step's total. A site can take its own term out of that."""
        terms = self.terms[release]
        sites = [each for site, each in terms.items() if site != ATTACKER or not without_own]
        steps = [zip(*step, strict=True) for step in zip(*sites, strict=True)]
        if catalogue()[release].route == Route.MEAN:
            return [np.average(values, axis=0, weights=shares) for values, shares in steps]
        return [np.sum(values, axis=0) for values, _ in steps]


def wiretap(parts: list[SiteData], keys: dict[str, Any]) -> Transcript:
    """Sums are plain here, which changes none of their values."""
    transcript, seal, reply = Transcript(), Federation._seal, Federation._reply

    def name_of(federation: Federation) -> str:
        return federation.checkpoints.folder.parent.name

    def tapped_seal(federation: Federation, release: Release, values: FloatArray) -> Any:
        term = np.array(values), federation.request.group.share
        transcript.terms[release.name][name_of(federation)].append(term)
        return seal(federation, release, values)

    def tapped_reply(federation: Federation, step: Any, update: Any) -> Any:
        if update.embedding is not None:
            transcript.embeddings[name_of(federation)] = update.embedding
        if name_of(federation) == ATTACKER:
            transcript.learned = federation.learned
            if keys.get("task") == "nodes" and federation.edges.received:  # emptied at the end
                transcript.received = list(federation.edges.received)
        return reply(federation, step, update)

    def tapped_site(name: str, *rest: Any) -> Site[Any]:
        return transcript.sites.setdefault(name, Site(name, *rest))

    log_to_console()
    level = log.level
    log.setLevel(logging.ERROR)
    sources = [Source(f"site-{index}", part) for index, part in enumerate(parts)]
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.multiple(Federation, _seal=tapped_seal, _reply=tapped_reply),
        patch.object(session, "Site", tapped_site),
    ):
        quiet = {"encrypt": False, "pages": False, "out": str(Path(folder, "run"))}
        try:
            run_locally(resolve(quiet | keys), LocalGrid(node_configs(len(parts), sources)))
        finally:
            log.setLevel(level)
    return transcript
