from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

from fedcore.data.partition import community_partition, deal
from fedcore.data.transactions_example import generate_transactions


@pytest.mark.parametrize("sites", [1, 3, 4])
def test_communities_are_of_equal_size_and_cut_few_edges(sites):
    grid = nx.to_scipy_sparse_array(nx.grid_2d_graph(24, 24))
    owner = community_partition(grid, sites, seed=0)
    assert list(np.bincount(owner)) == [24 * 24 // sites] * sites
    source, target = grid.nonzero()
    assert np.mean(owner[source] != owner[target]) < 0.1


def test_a_site_holds_exactly_the_transfers_that_touch_its_accounts():
    whole = generate_transactions(0, accounts=300)

    def rows(edges, names):
        return sorted(
            zip(*names[edges.index], edges.time, edges.features.numeric["amount"], strict=True)
        )

    for index in range(3):
        part = deal(whole, index, 3, 10000, seed=0)
        names = np.concatenate([part.node_ids, part.far_names]).astype(int)
        own = set(names[: len(part.node_ids)])
        expected = [row for row in rows(whole.edges, np.arange(300)) if own & set(row[:2])]
        assert rows(part.edges, names) == expected


def test_a_graph_without_edges_is_still_cut_into_communities():
    whole = generate_transactions(0, accounts=100)
    bare = replace(whole, adjacency=whole.adjacency[:, :0] @ whole.adjacency[:0], edges=None)
    assert len(deal(bare, 0, 4, 1, 0, "community").node_ids) == 25
