"""The training loop of the vignettes' networks."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike


def train(
    network: torch.nn.Module,
    loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
    X: ArrayLike,
    y: ArrayLike,
    epochs: int,
    batch_size: int = 256,
    rate: float = 0.01,
) -> torch.nn.Module:
    """Minimise `loss(network(X), y)` with Adam, whose rate rises to `rate` and falls again."""
    inputs, outcomes = (torch.tensor(np.asarray(data), dtype=torch.float32) for data in (X, y))
    optimizer = torch.optim.Adam(network.parameters())
    steps = epochs * -(-len(inputs) // batch_size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps)
    network.train()
    for _ in range(epochs):
        for rows in torch.randperm(len(inputs)).split(batch_size):
            optimizer.zero_grad()
            loss(network(inputs[rows]), outcomes[rows]).backward()
            optimizer.step()
            schedule.step()
    return network.eval()
