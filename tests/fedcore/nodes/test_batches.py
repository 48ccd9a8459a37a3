import networkx as nx
import numpy as np
from scipy.sparse import csr_array

from fedcore.nodes.batches import batches


def test_each_node_is_in_one_part_and_most_edges_of_a_grid_stay_whole():
    grid = nx.to_scipy_sparse_array(nx.grid_2d_graph(40, 40))
    shuffled = np.random.default_rng(0).permutation(1600)
    grid = grid[shuffled][:, shuffled]
    parts = batches(grid, grid.nnz, 300)
    assert sorted(np.concatenate(parts)) == list(range(1600))
    assert max(map(len, parts)) <= 300
    assert sum(grid[part][:, part].nnz for part in parts) > 0.8 * grid.nnz


def test_a_small_graph_stays_whole_unless_it_has_very_many_edges():
    edgeless = csr_array((100, 100))
    assert len(batches(edgeless, 0, 100)) == len(batches(edgeless, 10**9, None)) == 1
    assert len(batches(edgeless, 6400, 100)) == 2
