"""Generated bank transfers in which a few accounts launder money."""

import numpy as np

from fedcore.arrays import FloatArray, IntArray
from fedcore.data.forms import Categories, Edges, Features
from fedcore.data.partition import ALERT_SHARES, WholeGraph, simple_adjacency
from fedcore.seeds import derive_seed

DAYS = 90
RING = 6  # accounts in one scheme
CHANNELS = np.array(["card", "online", "wire"], object)
KINDS = np.array(["business", "personal"], object)

Transfers = tuple[IntArray, IntArray, FloatArray, FloatArray]  # source, target, amount, day


def generate_transactions(
    seed: int, accounts: int = 4000, laundering: float = 0.06, transfers: int = 8
) -> WholeGraph:
    """Return accounts that pay one another, of which a share `laundering` take part in a scheme.

    A scheme passes a sum around a cycle, or gathers small sums in one account. Honest accounts
    also forward money and collect it, but more slowly. Each has about so many `transfers` out.
    """
    rng = np.random.default_rng(derive_seed(seed, "transactions example"))
    business = rng.random(accounts) < 0.15
    rings = rng.permutation(accounts)[: int(accounts * laundering) // RING * RING].reshape(-1, RING)
    labels = np.isin(np.arange(accounts), rings).astype(np.int64)
    honest = rng.integers(accounts, size=(2 * len(rings), RING))
    batches = [_everyday(rng, business, accounts * transfers)]
    for groups, pace in ((rings, 1.0), (honest, 6.0)):
        batches += [_cycles(rng, groups[::2], pace), _fans(rng, groups[1::2], pace)]
    source, target, amount, day = map(np.concatenate, zip(*batches, strict=True))

    channel = np.digitize(np.log(amount) + rng.normal(0, 1, len(amount)), [4, 6.5])
    columns = Features(
        len(amount), {"amount": amount.round(2)}, {"channel": Categories(channel, CHANNELS)}
    )
    edges = Edges(np.stack([source, target]), True, day.round(2), columns)
    age = rng.gamma(2, np.where(labels, 400, 600)).round()
    return WholeGraph(
        simple_adjacency(edges.index, accounts),
        labels,
        columns=Features(accounts, {"age_days": age}, {"kind": Categories(1 - business, KINDS)}),
        edges=edges,
        classes=("honest", "laundering"),
        shares=ALERT_SHARES,
    )


def _everyday(rng: np.random.Generator, business: np.ndarray, count: int) -> Transfers:
    accounts = len(business)
    pays, is_paid = rng.lognormal(0, 0.7, (2, accounts)) * [1 + business, 1 + 5 * business]
    source, target = (rng.choice(accounts, count, p=p / p.sum()) for p in (pays, is_paid))
    wealth = rng.normal(4.5, 0.6, accounts) + business
    return source, target, rng.lognormal(wealth[source], 1.1), rng.uniform(0, DAYS, count)


def _cycles(rng: np.random.Generator, rings: IntArray, pace: float) -> Transfers:
    """Each account keeps a little, and passes the rest on after about `pace` days."""
    amount = rng.lognormal(7, 0.5, (len(rings), 1)) * rng.uniform(0.95, 1, rings.shape).cumprod(1)
    day = rng.uniform(0, DAYS, (len(rings), 1)) + rng.exponential(pace, rings.shape).cumsum(1)
    return rings.ravel(), np.roll(rings, -1, axis=1).ravel(), amount.ravel(), day.ravel() % DAYS


def _fans(rng: np.random.Generator, rings: IntArray, pace: float) -> Transfers:
    """The others each pay the first account three times, about `pace` days apart."""
    source = np.repeat(rings[:, 1:, None], 3, axis=2)
    target = np.broadcast_to(rings[:, :1, None], source.shape)
    day = rng.uniform(0, DAYS, (len(rings), 1, 1)) + rng.exponential(pace, source.shape).cumsum(2)
    return source.ravel(), target.ravel(), rng.lognormal(6, 0.4, source.size), day.ravel() % DAYS
