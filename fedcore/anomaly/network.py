"""FedCIGAR's network at one site: from a batch of graphs to their errors."""

from typing import NamedTuple

from torch import Tensor, nn

from fedcore.anomaly.architecture import Architecture
from fedcore.anomaly.autoencoder import Adapter, Autoencoder
from fedcore.anomaly.batches import Batch, Widths
from fedcore.anomaly.gate import Gate
from fedcore.anomaly.masking import MaskedDecoder
from fedcore.anomaly.pairs import pair_moments
from fedcore.anomaly.reconstruction import error_statistics, feature_errors, graph_losses
from fedcore.errors import SettingsError
from fedcore.weights import initialized_from


class Reconstruction(NamedTuple):
    """How a batch came back. The nodes' errors are those before their own gate weight."""

    statistics: Tensor  # [graphs, 4], gated
    loss: Tensor  # [graphs]
    z: Tensor  # [nodes, hidden]
    feature_error: Tensor  # [nodes]
    edge_error: Tensor  # [nodes]
    gate: Tensor  # [nodes]


class Network(nn.Module):
    """The autoencoder, the layers that fit it to the site's features, and the private gate and
    masked decoder.

    Sites with one `seed` start from the same shared weights. `common_schema` says that all
    sites have the same feature columns, so that they can share the adapter too.
    """

    def __init__(
        self, architecture: Architecture, widths: Widths, *, seed: int, common_schema: bool
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self.seed = seed
        self.common_schema = common_schema
        with initialized_from(seed):
            # First what is the same everywhere, then what depends on the site's feature width.
            self.autoencoder = Autoencoder(architecture)
            self.adapter = Adapter(widths.x, architecture.hidden)
            self.gate = None if architecture.gate == "none" else Gate(widths.x, architecture)
            masks = architecture.masking and widths.numbers + widths.edge_numbers > 0
            self.masked = MaskedDecoder(widths, architecture) if masks else None

    def shared(self, *, structure_only: bool = False) -> nn.Module:
        """Return the submodules whose weights are averaged; FedStar's are `structure_only`."""
        if structure_only:
            if self.autoencoder.structure_encoder is None:
                raise SettingsError("FedStar shares the structure channel: keep network.structure.")
            return self.autoencoder.structure_encoder
        if self.common_schema:
            return nn.ModuleList([self.autoencoder, self.adapter])
        return self.autoencoder

    def forward(self, data: Batch) -> Reconstruction:
        x = data.x
        z = self.autoencoder.encode(self.adapter.input(x), data.s, data.adj_t)
        feature_rows, structure_rows = self.autoencoder.decode(z, data.adj_t)
        w = x.new_ones(len(x)) if self.gate is None else self.gate(x, data)

        feature_error = feature_errors(x, self.adapter.output(feature_rows))
        if not self.architecture.alpha:  # it has no part in the loss, so spare its backward pass
            feature_error = feature_error.detach()
        moments, edge_error = pair_moments(structure_rows, w, data)
        statistics = error_statistics(feature_error * w, moments, data)
        loss = graph_losses(statistics, self.architecture.alpha, self.architecture.beta)
        return Reconstruction(statistics, loss, z, feature_error, edge_error, w)
