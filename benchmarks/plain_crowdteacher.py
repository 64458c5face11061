"""The paper's procedure in plain torch and SDV, as the baseline for speed. Needs the [sdv] extra."""

import numpy as np
import torch
from sdv.metadata import Metadata
from sdv.single_table import GaussianCopulaSynthesizer
from sklearn.neighbors import NearestNeighbors
from torch import nn

from labelkit.training.recipe import PAPER


def perturb_rows(features, certainty, rng):
    discrete = np.array([dtype.kind == "i" for dtype in features.dtypes])
    columns = {
        name: {"sdtype": "categorical" if is_discrete else "numerical"}
        for name, is_discrete in zip(features, discrete, strict=True)
    }
    copula = GaussianCopulaSynthesizer(Metadata.load_from_dict({"tables": {"table": {"columns": columns}}}))
    copula.fit({"table": features})
    synthetic = copula.sample(len(features))["table"]
    rows, synthetic = (
        ((table - features.mean()) / features.std()).to_numpy(float) for table in (features, synthetic)
    )
    nearest = (
        NearestNeighbors(n_neighbors=len(rows) // 10).fit(synthetic).kneighbors(rows, return_distance=False)
    )
    partner = synthetic[nearest[np.arange(len(rows)), rng.integers(nearest.shape[1], size=len(rows))]]
    strength = PAPER.alpha * certainty[:, None]
    is_swapped = rng.random((len(rows), discrete.sum())).argsort(axis=1) < np.round(strength * discrete.sum())
    perturbed = rows + strength * (partner - rows)
    perturbed[:, discrete] = np.where(is_swapped, partner[:, discrete], rows[:, discrete])
    return perturbed


def fit_plain(features, labels, certainty):
    X = torch.tensor(perturb_rows(features, certainty, np.random.default_rng(0)), dtype=torch.float32)
    y = torch.tensor(labels)
    networks = [
        nn.Sequential(nn.Linear(X.shape[1], width), nn.ReLU(), nn.Linear(width, 2)) for width in (10, 5)
    ]
    optimizers = [torch.optim.Adam(network.parameters(), PAPER.learning_rate) for network in networks]
    for epoch in range(PAPER.epochs):
        keep_proportion = 1 - (1 - certainty.mean()) * min(1, epoch / 9)
        for rows in torch.randperm(len(X)).split(PAPER.batch_size):
            losses = [
                nn.functional.cross_entropy(network(X[rows]), y[rows], reduction="none")
                for network in networks
            ]
            small_loss_rows = [loss.argsort()[: int(keep_proportion * len(rows))] for loss in losses]
            for loss, selected_rows, optimizer in zip(
                losses, reversed(small_loss_rows), optimizers, strict=True
            ):
                optimizer.zero_grad()
                loss[selected_rows].mean().backward()
                optimizer.step()
    return networks
