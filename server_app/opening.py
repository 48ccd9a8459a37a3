"""The coordinator's side of opening a run: it relays what it cannot read, and plans routes."""

from collections import Counter
from random import SystemRandom

import numpy as np
import safetensors.numpy

from fedcore.errors import SchemaError
from fedcore.log import log
from fedcore.messages import Boundary, Opening, Reply
from fedcore.secure.routing import Claim, plan_relays, plan_routes, routes_to_arrays
from fedcore.settings import Settings
from server_app.state import RunState
from server_app.wording import list_names


def ask_for_key(state: RunState) -> None:
    """Leave the public keys for all sites, since any of them may be asked to make the key."""
    publics = {site: member.public_key for site, member in state.members.items()}
    state.post(list(state.members), public_keys=publics)


def settle(step: str, replies: dict[str, Reply], state: RunState, settings: Settings) -> None:
    """Act on the replies to one step of the opening."""
    match step:
        case Opening.KEY:
            _relay_key(replies, state)
        case Opening.OUTLINE:
            _relay_outlines(replies, state, settings)
        case Opening.MAGNITUDES:
            _compare_schemas(replies, state, settings)


def _relay_key(replies: dict[str, Reply], state: RunState) -> None:
    maker, reply = next(iter(replies.items()))
    if reply.new_key:
        state.collected(list(state.members))
        state.fingerprint = reply.new_key.fingerprint
        for site in state.members:
            state.post([site], key=reply.new_key.wrapped[site])
        log.info("Key      %s, made by %s", state.fingerprint, maker)


def _relay_outlines(replies: dict[str, Reply], state: RunState, settings: Settings) -> None:
    for member in state.members.values():
        member.has_key = True
    outlines = {site: replies[site].outline for site in state.members}
    state.post(list(state.members), outlines=outlines)

    boundaries = {site: reply.boundary for site, reply in replies.items() if reply.boundary}
    if boundaries:
        state.destinations = SystemRandom().sample(list(state.members), len(state.members))
        claims = {site: _claim(boundaries[site]) for site in state.destinations}
        plans = [plan_routes(claims)]
        if settings.neighbors == "features-2hop":
            plans.append(plan_relays(claims))
        for site in state.members:
            arrays = routes_to_arrays([plan[site] for plan in plans])
            state.post([site], route=safetensors.numpy.save(arrays))


def _claim(boundary: Boundary) -> Claim:
    return Claim(np.frombuffer(boundary.gives, np.uint64), np.frombuffer(boundary.wants, np.uint64))


def _compare_schemas(replies: dict[str, Reply], state: RunState, settings: Settings) -> None:
    schemas = {}
    for site, member in state.members.items():
        member.agreed = replies[site].agreed
        schemas[site] = member.agreed.fingerprint if member.agreed else None
    usual, _ = Counter(schemas.values()).most_common(1)[0]
    odd = [site for site, schema in schemas.items() if schema != usual]
    if odd and settings.task == "nodes":
        raise SchemaError(
            f"The feature columns of {list_names(odd)} differ from those of "
            f"{list_names(schemas.keys() - odd)}. Each site's own log says how. Make them the "
            "same, or ignore the others in site.yaml, and run again into a new folder."
        )
    if odd:
        log.info(
            "Columns  differ at %s, so each site keeps its own input and output layers",
            list_names(odd),
        )
