import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array, random_array

from fedcore.errors import OutOfRangeError, RunError, WrongKeyError
from fedcore.secure.ckks import TERM_BYTES
from fedcore.secure.errors import DamagedError
from fedcore.secure.keys import RunKey
from fedcore.secure.routing import Claim, RoutedSum, plan_relays, plan_routes
from fedcore.secure.rows import RowLayout, count_parts, open_rows, seal_rows
from fedcore.secure.sums import Vault

COUNTS = RowLayout(width=2, limit=300, step=1, signed=False, part_bytes=2**30)


def claim(gives, wants):
    return Claim(np.array(gives, np.uint64), np.array(wants, np.uint64))


@pytest.fixture
def routes():
    """Site a owns nodes 1 and 2, b owns 3 and 4, c owns 5. The edges are 1-3, 1-5 and 4-5."""
    return plan_routes(
        {
            "c": claim([5, 1, 4], [5]),
            "a": claim([1, 2, 3, 5], [1, 2]),
            "b": claim([3, 4, 1, 5], [3, 4]),
        }
    )


ROWS = {
    "a": np.array([[91.0, 92], [93, 94], [1, 2], [3, 4]]),
    "b": np.array([[95.0, 96], [97, 98], [10, 20], [30, 40]]),
    "c": np.array([[99.0, 99], [50, 60], [70, 80]]),
}


def exchange(vault, routes, rows, layout, own_limits, part=0):
    """Return what each site sends, and what each receives."""
    sent = {s: seal_rows(vault, routes[s], rows[s], layout, own_limits[s], part) for s in routes}
    routed = RoutedSum(vault.key.fingerprint, routes)
    for site, blob in sent.items():
        routed.add(site, blob)
    return sent, {site: routed.total_for(site) for site in routes}


def test_a_site_can_decrypt_the_rows_it_is_owed_and_nothing_else(vault, routes):
    _, received = exchange(vault, routes, ROWS, COUNTS, dict.fromkeys(routes, 100))
    owed = {"a": [[60, 80], [0, 0]], "b": [[1, 2], [70, 80]], "c": [[33, 44]]}
    for site, blob in received.items():
        assert open_rows(vault, routes[site], blob, COUNTS, 0).toarray().tolist() == owed[site]
        assert set(vault.open(blob)) - {0} == set(np.ravel(owed[site])) - {0}


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(
    sites=st.sampled_from([2, 3, 10, 100]),
    width=st.sampled_from([1, 7, 300, 9000]),
    step=st.sampled_from([1, 2**-10, 1e-7]),
    signed=st.booleans(),
    sparse=st.booleans(),
    hops=st.sampled_from([1, 2]),
    part_bytes=st.sampled_from([200_000, 2**30]),
    seed=st.integers(0, 2**32),
)
def test_routed_sums_match_a_centralized_product(
    vault, sites, width, step, signed, sparse, hops, part_bytes, seed
):
    random = np.random.default_rng(seed)
    nodes = 24 if width > 1000 else 90
    edges = random_array((nodes, nodes), density=1.5 / nodes, rng=random)
    adjacency = ((edges + edges.T) > 0).astype(float).tocsr()
    x = random.uniform(-3 * signed, 3, (nodes, width)) * (random.random((nodes, width)) < 0.3)
    x = np.rint(x) if step == 1 else x
    owner = random.integers(sites, size=nodes)
    pseudonyms = random.integers(2**64, size=nodes, dtype=np.uint64)
    claims, rows, expected = {}, {}, {}
    for site in range(sites):
        own = owner == site
        gives = random.permutation(np.flatnonzero(own | (adjacency @ own > 0)))
        wants = gives if hops == 2 else np.flatnonzero(own)
        claims[str(site)] = Claim(pseudonyms[gives], pseudonyms[wants])
        rows[str(site)] = adjacency[gives][:, own] @ x[own]
        expected[str(site)] = adjacency[wants][:, ~own] @ x[~own]
    limits = {site: np.abs(terms).max(initial=0) for site, terms in rows.items()}
    layout = RowLayout(width, sum(limits.values()), step, signed, part_bytes)
    rows = {site: csr_array(terms) if sparse else terms for site, terms in rows.items()}

    routes = plan_routes(claims)
    (parts,) = {count_parts(route, layout) for route in routes.values()}
    sums = dict.fromkeys(routes, 0)
    for part in range(parts):
        sent, received = exchange(vault, routes, rows, layout, limits, part)
        assert max(map(len, [*sent.values(), *received.values()])) <= (
            part_bytes + 1.01 * sites * TERM_BYTES
        )
        for site, blob in received.items():
            opened = open_rows(vault, routes[site], blob, layout, part)
            sums[site] += opened.toarray()
    for site in routes:
        assert sums[site].shape == expected[site].shape
        bound = 0 if step == 1 else sites * step / 2
        assert np.abs(sums[site] - expected[site]).max(initial=0) <= bound


def test_a_site_sends_the_ciphertexts_that_it_is_in_whatever_their_values(key):
    nodes = np.arange(40)
    routes = plan_routes(
        {"a": claim([], nodes), "b": claim(nodes[::2], []), "c": claim(nodes[1::2], [])}
    )
    layout = COUNTS._replace(width=2048)  # ten rows to a ciphertext
    rows = {"a": np.zeros((0, 2048)), "b": csr_array((20, 2048)), "c": np.ones((20, 2048))}
    sent, _ = exchange(Vault(key, True), routes, rows, layout, dict.fromkeys(routes, 1))
    assert [round(len(sent[site]) / TERM_BYTES) for site in "abc"] == [0, 2, 2]


def test_one_owner_relays_a_row_to_the_sites_that_added_to_it(vault):
    """Sites a and b both claim to own node 1, and their rows together would overflow."""
    routes = plan_relays({"b": claim([], [2, 1]), "c": claim([2, 9, 1], []), "a": claim([], [1])})
    rows = {"a": np.array([[300.0, 1]]), "b": np.array([[3.0, 4], [300, 2]]), "c": np.zeros((0, 2))}
    _, received = exchange(vault, routes, rows, COUNTS, dict.fromkeys(routes, COUNTS.limit))
    relayed = open_rows(vault, routes["c"], received["c"], COUNTS, 0)
    assert relayed.toarray().tolist() == [[3, 4], [0, 0], [300, 1]]
    assert received["a"] == received["b"] == b""


def test_the_rounding_of_every_term_fits(vault):
    senders = {f"s{number}": claim([1], []) for number in range(9)}
    routes = plan_routes(senders | {"z": claim([], [1])})
    rows = dict.fromkeys(senders, np.full((1, 2), 0.51)) | {"z": np.zeros((0, 2))}
    layout = COUNTS._replace(limit=9 * 0.51)
    _, received = exchange(vault, routes, rows, layout, dict.fromkeys(senders, 0.51) | {"z": 0})
    assert open_rows(vault, routes["z"], received["z"], layout, 0).toarray().tolist() == [[9, 9]]


def test_sites_without_common_nodes_exchange_nothing(vault):
    routes = plan_routes({"a": claim([], []), "b": claim([], [])})
    rows = dict.fromkeys(routes, np.zeros((0, 2)))
    sent, received = exchange(vault, routes, rows, COUNTS, {"a": 0, "b": 0})
    assert sent == received == {"a": b"", "b": b""}
    assert count_parts(routes["a"], COUNTS) == 1
    assert open_rows(vault, routes["a"], b"", COUNTS, 0).shape == (0, 2)


def test_a_total_needs_every_site_exactly_once(vault, routes):
    sent, received = exchange(vault, routes, ROWS, COUNTS, dict.fromkeys(routes, 100))
    routed = RoutedSum(vault.key.fingerprint, routes)
    routed.add("a", sent["a"])
    routed.add("b", sent["b"])
    flipped = sent["c"][:-9] + bytes([sent["c"][-9] ^ 1]) + sent["c"][-8:]
    for site, blob in [("a", sent["a"]), ("d", sent["c"]), ("c", sent["c"][:-1]), ("c", flipped)]:
        with pytest.raises(DamagedError):
            routed.add(site, blob)
    stranger = Vault(RunKey.generate(), vault.encrypt)
    with pytest.raises(WrongKeyError):
        routed.add("c", seal_rows(stranger, routes["c"], ROWS["c"], COUNTS, 100, 0))
    with pytest.raises(RunError, match="lacks c"):
        routed.total_for("a")
    routed.add("c", sent["c"])
    assert np.array_equal(vault.open(routed.total_for("a")), vault.open(received["a"]))


def test_a_missing_or_misdelivered_total_is_noticed(vault, routes):
    _, received = exchange(vault, routes, ROWS, COUNTS, dict.fromkeys(routes, 100))
    for blob, layout in [
        (b"", COUNTS),
        (received["b"], COUNTS),
        (received["a"], COUNTS._replace(limit=400)),
    ]:
        with pytest.raises(DamagedError):
            open_rows(vault, routes["a"], blob, layout, 0)


@pytest.mark.parametrize(("value", "own_limit"), [(101, 100), (-1, 100), (np.nan, 100), (1, 400)])
def test_a_row_out_of_range_is_refused(vault, routes, value, own_limit):
    with pytest.raises(OutOfRangeError):
        seal_rows(vault, routes["c"], np.full((3, 2), float(value)), COUNTS, own_limit, 0)


def test_a_node_claimed_twice_is_refused():
    with pytest.raises(RunError, match="twice"):
        plan_routes({"a": claim([1, 1], []), "b": claim([], [1])})
