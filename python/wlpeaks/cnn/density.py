"""The small density estimator through which a network is trained for information."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

_WIDTH = 64
_COMPONENTS = 3
_LOG_SHARPEST = 4.0  # A narrower density could single out the simulated cosmologies.


class DensityHead(nn.Module):
    """From summaries to an estimate of each target, and to a density of the independent ones.

    Notes
    -----
    The density q is a mixture of three Gaussians. The mean of -ln q(theta | t) over maps is at least
    the entropy of theta, less its mutual information with the summary t. So minimising it makes t
    informative: VMIM (Jeffrey, Alsing & Lanusse 2021). The squared error of the estimates is added.
    """

    def __init__(self, inputs: int, targets: int, independent: Sequence[int]) -> None:
        super().__init__()
        self.targets = targets
        self.independent = list(independent)
        dims = len(self.independent)
        self.shapes = [1, dims, dims, dims * dims]  # Weight, offset, log precision and shear.
        last = nn.Linear(_WIDTH, targets + _COMPONENTS * sum(self.shapes))
        last.weight.data *= 0.1
        nn.init.zeros_(last.bias)
        self.layers = nn.Sequential(
            nn.Linear(inputs, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, _WIDTH), nn.GELU(), last
        )

    def forward(self, summaries: Tensor) -> Tensor:
        """The estimates (n, targets)."""
        return self.layers(summaries)[:, : self.targets]

    def loss(self, summaries: Tensor, labels: Tensor) -> Tensor:
        outputs = self.layers(summaries)
        errors = labels - outputs[:, : self.targets]
        mixture = outputs[:, self.targets :].unflatten(1, (_COMPONENTS, -1))
        weights, offsets, sharpness, shear = mixture.split(self.shapes, dim=-1)
        sharpness = _LOG_SHARPEST * torch.tanh(sharpness / _LOG_SHARPEST)
        misses = errors[:, None, self.independent] - offsets
        dims = len(self.independent)
        misses = misses + (shear.unflatten(-1, (dims, dims)).triu(1) * misses[..., None, :]).sum(-1)
        each = (sharpness - (misses * sharpness.exp()).square() / 2).sum(-1)
        log_density = (weights[..., 0].log_softmax(1) + each).logsumexp(1)
        return errors.square().mean(1) - log_density + dims / 2 * math.log(2 * math.pi)
