"""Stacks of graph convolutions, from which encoders, decoders and the gate are built."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedcore.anomaly.architecture import Architecture
from fedcore.layers import SparseMatrix, dropout, dropout_mask, kept_share


class Convolution(nn.Module):
    """PyG's `GCNConv` on an adjacency that is already normalised: A x W^T + b.

    On a CPU and 2,048 nodes, PyG's takes 1.2 ms forwards and back, and this 0.3 ms. Importing PyG
    would also add 1.7 s to every `trellis score`. The tests hold this layer to PyG's.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(outputs, inputs)))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, adj_t: SparseMatrix) -> Tensor:
        outputs, inputs = self.weight.shape
        if inputs <= outputs:  # multiply by A on the narrower side
            return F.linear(adj_t @ x, self.weight, self.bias)
        return adj_t @ F.linear(x, self.weight) + self.bias


class Layer(nn.Module):
    """A convolution and an activation, then dropout and BatchNorm where they are asked for."""

    def __init__(self, inputs: int, architecture: Architecture) -> None:
        super().__init__()
        self.convolution = Convolution(inputs, architecture.hidden)
        self.activation = architecture.activation
        self.dropout = architecture.dropout
        self.norm = nn.BatchNorm1d(architecture.hidden) if architecture.batch_norm else None

    def forward(self, x: Tensor, adj_t: SparseMatrix) -> Tensor:
        x = self._activate(self.convolution(x, adj_t))
        if (norm := self.norm) is None:
            return x
        # A batch of one node has no variance of its own, so it uses the running one.
        learn = self.training and len(x) > 1
        return F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, learn)

    def _activate(self, x: Tensor) -> Tensor:
        if self.activation == "tanh":
            return dropout(x.tanh_(), self.dropout, self.training)
        # Dropout in its original form, which scales in evaluation, saves training three passes.
        if self.training:
            return _DroppedSigmoid.apply(x, dropout_mask(x, self.dropout))
        return x.sigmoid_() * kept_share(self.dropout)


class _DroppedSigmoid(torch.autograd.Function):
    """sigmoid(x) times a mask, in place. The slope y (1 - y) is also right where y is dropped."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, mask: Tensor) -> Tensor:
        ctx.mark_dirty(x)
        ctx.save_for_backward(x.sigmoid_().mul_(mask))
        return x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (y,) = ctx.saved_tensors
        return torch.addcmul(y, y, y, value=-1).mul_(gradient), None


class Stack(nn.Module):
    """`depth` layers, from [nodes, inputs] to [nodes, hidden]."""

    def __init__(self, inputs: int, depth: int, architecture: Architecture) -> None:
        super().__init__()
        widths = [inputs] + [architecture.hidden] * (depth - 1)
        self.layers = nn.ModuleList(Layer(width, architecture) for width in widths)

    def forward(self, x: Tensor, adj_t: SparseMatrix) -> Tensor:
        for layer in self.layers:
            x = layer(x, adj_t)
        return x
