"""What every job begins and ends with. A task's own function runs in between."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import msgpack
import numpy as np
import safetensors.numpy
import torch

from client_app.edges import CrossEdges
from client_app.federation import Federation, Totals
from fedcore.arrays import Arrays, FloatArray, IntArray
from fedcore.data import scaling
from fedcore.data.forms import GraphPart, GraphSet, SiteData
from fedcore.data.schema import Outline, Schema, agree, describe_difference
from fedcore.measures import Measure
from fedcore.messages import OPEN, Term
from fedcore.releases import BOUNDARY, MAGNITUDES, MOMENTS, OUTLINE, Release, catalogue
from fedcore.secure.routing import routes_from_arrays
from fedcore.settings import Settings

Data = TypeVar("Data", GraphSet, GraphPart)


@dataclass(frozen=True)
class Site(Generic[Data]):
    """Everything that stays the same at a site throughout its job."""

    name: str
    data: Data
    shared: Data  # without the values that single nodes or graphs hold: what others may learn from
    settings: Settings
    device: torch.device
    folder: Path  # where its results go
    warn: Callable[[str], None]  # writes to its own log
    schema: Schema
    schema_peers: int  # how many sites have this schema, this one included


class Outcome(NamedTuple):
    """What a job reports, once it has written its model and results."""

    metrics: dict[str, Measure]
    delivered_round: int | None = None


async def open_job(
    data: SiteData, settings: Settings, federation: Federation, note: Callable[[str], None]
) -> tuple[Schema, int]:
    """Agree on columns, routes and scales. Return the schema, and how many sites have it."""
    own = Outline.of(data)
    outlines = await meet(data, settings, federation)
    federation.class_holders.update(name for each in outlines.values() for name in each.classes)
    for name, other in outlines.items():
        if difference := describe_difference(own, other):
            note(f"The columns of {name} differ from ours: {difference}")
    copies = Counter(outline.model_dump_json() for outline in outlines.values())
    distinct = [Outline.model_validate_json(text) for text in copies]
    schema, schemas = agree(own, distinct), [agree(outline, distinct) for outline in distinct]
    peers = sum(n for n, other in zip(copies.values(), schemas, strict=True) if other == schema)
    if federation.vault:
        # Keyed, or the coordinator could guess column names and check its guesses.
        keyed = federation.vault.key.pseudonyms(np.array([schema.fingerprint], dtype=object))
        federation.schema_id = keyed.tobytes().hex()
    # Scales have no private form, so under epsilon each site has its own.
    add = _own_total if settings.epsilon else partial(federation.sum, name=OPEN)
    magnitudes = (await add(MAGNITUDES, scaling.magnitudes(schema, data))).astype(np.int64)
    if any(each.needs_scales for each in [schema, *schemas]):
        moments = await add(MOMENTS, scaling.moments(schema, data, magnitudes))
        schema = scaling.scaled(schema, magnitudes, moments.astype(np.int64))
    return schema, max(peers, 1)


async def meet(data: SiteData, settings: Settings, federation: Federation) -> dict[str, Outline]:
    """Settle the routes of neighbor sums, and return all sites' outlines."""
    if isinstance(data, GraphPart):
        federation.edges = CrossEdges(federation, data, int(settings.part_megabytes * 1e6))
    return await _share_outline(Outline.of(data), settings, federation) if federation.vault else {}


async def _own_total(release: Release, values: IntArray) -> FloatArray:
    return values.astype(np.float64)


async def _share_outline(
    own: Outline, settings: Settings, federation: Federation
) -> dict[str, Outline]:
    """Tell the sites our columns, and the coordinator our boundary."""
    key = federation.shared_vault.key

    def seal() -> dict[str, Term]:
        terms = {OUTLINE.name: Term(content=key.seal_note(own.model_dump_json().encode()))}
        if BOUNDARY.name in catalogue(settings):
            claim = [pseudonyms for _, pseudonyms in federation.edges.boundary]
            terms[BOUNDARY.name] = Term(content=msgpack.packb(claim))
        return terms

    def read(totals: Totals) -> Arrays:
        return {name: np.frombuffer(total.content, np.uint8) for name, total in totals.items()}

    opened = await federation.once(OPEN, seal, read)
    if BOUNDARY.name in opened:
        routes = safetensors.numpy.load(opened[BOUNDARY.name].tobytes())
        federation.edges.routes = routes_from_arrays(routes)
    notes = msgpack.unpackb(opened[OUTLINE.name].tobytes())
    return {name: Outline.model_validate_json(key.open_note(note)) for name, note in notes.items()}
