"""Stacks of graph convolutions, from which encoders, decoders and the gate are built."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.anomaly.architecture import Architecture
from fedcore.layers import SparseMatrix, dropout

ACTIVATIONS = {"tanh": torch.tanh_, "sigmoid": torch.sigmoid_}


class Convolution(nn.Module):
    """PyG's `GCNConv` on an adjacency that is already normalised: A x W^T + b."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(outputs, inputs)))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, adjacency: SparseMatrix) -> Tensor:
        outputs, inputs = self.weight.shape
        if inputs <= outputs:  # multiply by A on the narrower side
            return F.linear(adjacency @ x, self.weight, self.bias)
        return adjacency @ F.linear(x, self.weight) + self.bias


class Layer(nn.Module):
    """A convolution and an activation, then dropout and BatchNorm where they are asked for."""

    def __init__(self, inputs: int, architecture: Architecture) -> None:
        super().__init__()
        self.convolution = Convolution(inputs, architecture.hidden)
        self.activation = ACTIVATIONS[architecture.activation]
        self.dropout = architecture.dropout
        self.norm = nn.BatchNorm1d(architecture.hidden) if architecture.batch_norm else None

    def forward(self, x: Tensor, adjacency: SparseMatrix) -> Tensor:
        x = dropout(self.activation(self.convolution(x, adjacency)), self.dropout, self.training)
        if (norm := self.norm) is None:
            return x
        # A batch of one node has no variance of its own, so it uses the running one.
        learn = self.training and len(x) > 1
        return F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, learn)


class Stack(nn.Module):
    """`depth` layers, from [nodes, inputs] to [nodes, hidden]."""

    def __init__(self, inputs: int, depth: int, architecture: Architecture) -> None:
        super().__init__()
        widths = [inputs] + [architecture.hidden] * (depth - 1)
        self.layers = nn.ModuleList(Layer(width, architecture) for width in widths)

    def forward(self, x: Tensor, adjacency: SparseMatrix) -> Tensor:
        for layer in self.layers:
            x = layer(x, adjacency)
        return x
