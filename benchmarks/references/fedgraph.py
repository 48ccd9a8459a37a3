"""FedGCN's encrypted protocol as FedGraph 0.2.5 runs it, rebuilt on stock TenSEAL and PyG.

It has FedGraph's CKKS parameters and messages, but no Ray, and it streams the feature matrix one
ciphertext at a time. Both only make it cheaper.
"""

from dataclasses import dataclass

import numpy as np
import tenseal as ts
import torch
from scipy.sparse import csr_array, eye_array
from torch.nn import functional as F
from torch_geometric.nn import GCNConv

from fedcore.arrays import BoolArray, FloatArray, IntArray

RING = 8192
MODULI = [60, 40, 40, 60]
SLOTS = RING // 2
LOCAL_STEPS = 3
LEARNING_RATE = 0.5


class Channel:
    """Sums over sites, with one real number a slot. It counts the bytes up and down."""

    def __init__(self) -> None:
        self.context = ts.context(ts.SCHEME_TYPE.CKKS, RING, coeff_mod_bit_sizes=MODULI)
        self.context.global_scale = 2**40
        self.bytes = 0

    def combine(self, terms: list[FloatArray], *, mean: bool = False) -> FloatArray:
        """Return the sum or mean of flat terms, which every site decrypts in full."""
        starts = range(0, len(terms[0]), SLOTS)
        pieces = ([term[start : start + SLOTS] for term in terms] for start in starts)
        return np.concatenate([self._combine_piece(piece, mean) for piece in pieces])

    def _combine_piece(self, terms: list[FloatArray], mean: bool) -> list[float]:
        uploads = [ts.ckks_vector(self.context, term.tolist()).serialize() for term in terms]
        total, *others = (ts.ckks_vector_from(self.context, upload) for upload in uploads)
        for other in others:
            total += other
        if mean:
            total *= 1 / len(terms)
        download = total.serialize()
        self.bytes += sum(map(len, uploads)) + len(terms) * len(download)
        at_each_site = [ts.ckks_vector_from(self.context, download).decrypt() for _ in terms]
        return at_each_site[0]


def sum_features(
    channel: Channel, adjacency: csr_array, x: csr_array, owner: IntArray
) -> FloatArray:
    """Return (A + I) X. Each site encrypts its terms for all nodes, zeros included."""
    closed = adjacency + eye_array(len(owner), dtype=np.float32)
    terms = [closed[:, owner == site] @ x[owner == site] for site in np.unique(owner)]
    return channel.combine([term.toarray().ravel() for term in terms]).reshape(x.shape)


class SummedGCN(torch.nn.Module):
    """A two-layer GCN whose first aggregation is already in its input."""

    def __init__(self, width: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.first = torch.nn.Linear(width, hidden)
        self.second = GCNConv(hidden, classes)

    def forward(self, sums: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        hidden = F.dropout(self.first(sums).relu(), 0.5, self.training)
        return self.second(hidden, edge_index)


@dataclass
class Site:
    """A site's own nodes and their neighbors, with the feature sums of both."""

    model: SummedGCN
    sums: torch.Tensor
    edge_index: torch.Tensor
    labels: torch.Tensor
    trains: torch.Tensor

    def train(self) -> None:
        optimizer = torch.optim.SGD(self.model.parameters(), LEARNING_RATE, weight_decay=5e-4)
        self.model.train()
        for _ in range(LOCAL_STEPS):
            optimizer.zero_grad()
            scores = self.model(self.sums, self.edge_index)
            F.cross_entropy(scores[self.trains], self.labels[self.trains]).backward()
            optimizer.step()

    @torch.no_grad()
    def predict(self) -> torch.Tensor:
        return self.model.eval()(self.sums, self.edge_index).argmax(dim=1)


def build_site(
    adjacency: csr_array,
    x: csr_array,
    labels: IntArray,
    own: BoolArray,
    trains: BoolArray,
    hidden: int,
) -> Site:
    """Return a site as it is after `sum_features`."""
    known = own | (adjacency @ own > 0)
    return Site(
        SummedGCN(x.shape[1], hidden, int(labels.max()) + 1),
        torch.tensor((adjacency @ x + x)[known].toarray(), dtype=torch.float32),
        torch.tensor(np.array(adjacency[known][:, known].nonzero()), dtype=torch.long),
        torch.tensor(labels[known]),
        torch.tensor((own & trains)[known]),
    )


def run_round(channel: Channel, sites: list[Site]) -> None:
    """Train, average each tensor in ciphertexts of its own, and evaluate."""
    for site in sites:
        site.train()
    for tensors in zip(*(site.model.parameters() for site in sites), strict=True):
        mean = channel.combine([tensor.detach().numpy().ravel() for tensor in tensors], mean=True)
        for tensor in tensors:
            tensor.data.copy_(torch.from_numpy(mean).view_as(tensor))
    for site in sites:
        site.predict()
