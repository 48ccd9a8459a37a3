"""The dual-channel encoder and the fused decoder (Eq. 2-3)."""

import torch
from torch import Tensor, nn

from fedcore.anomaly.architecture import Architecture
from fedcore.anomaly.convolution import Stack
from fedcore.layers import SparseMatrix


class Autoencoder(nn.Module):
    """The weights that every site can share, whatever its feature columns."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        hidden, depth = architecture.hidden, architecture.encoder_layers
        self.feature_encoder = Stack(hidden, depth, architecture)
        self.structure_encoder = None
        if architecture.structure:
            self.structure_encoder = Stack(architecture.structure_width, depth, architecture)
        channels = 2 if architecture.structure else 1
        self.fusion = nn.Sequential(
            nn.Linear(channels * hidden, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, hidden)
        )
        self.feature_decoder = Stack(hidden, architecture.decoder_layers, architecture)
        self.structure_decoder = Stack(hidden, architecture.decoder_layers, architecture)

    def encode(self, x: Tensor, s: Tensor, adj_t: SparseMatrix) -> Tensor:
        """Eq. 2: Z = MLP([ENC_f(X, A), ENC_s(S, A)]). Both `x` and Z are [nodes, hidden]."""
        channels = [self.feature_encoder(x, adj_t)]
        if self.structure_encoder is not None:
            channels.append(self.structure_encoder(s, adj_t))
        return self.fusion(torch.cat(channels, dim=1))

    def decode(self, z: Tensor, adj_t: SparseMatrix) -> tuple[Tensor, Tensor]:
        """Eq. 3: the rows that become X-hat, and those whose dot products become A-hat."""
        return self.feature_decoder(z, adj_t), self.structure_decoder(z, adj_t)


class Adapter(nn.Module):
    """The input and output layers, between a site's feature columns and the autoencoder."""

    def __init__(self, feature_width: int, hidden: int) -> None:
        super().__init__()
        self.input = nn.Linear(feature_width, hidden, bias=False)
        self.output = nn.Linear(hidden, feature_width)
        # A row of X is mostly one-hot, so its image should not shrink as columns are added.
        nn.init.normal_(self.input.weight, std=0.5)
