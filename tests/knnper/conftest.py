"""Tiny problems with known answers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from transformers import MobileNetV2Config, MobileNetV2ForImageClassification

from disticl.knnper.data.examples import Samples
from disticl.knnper.learner import Learner
from disticl.knnper.models import Classifier
from disticl.knnper.rounds import Schedule
from disticl.knnper.training import train

NONE = np.empty(0, np.int64)


class World:
    """Points in a plane, labelled by their side. The `swapped` clients disagree with the rest."""

    def __init__(self, folder, sizes, swapped=(), **changes):
        rng = np.random.default_rng(0)
        owners = np.repeat(np.arange(len(sizes)), sizes)
        self.x = rng.normal(size=(len(owners), 2)).astype(np.float32)
        self.x[:, 0] += np.sign(self.x[:, 0])
        self.y = ((self.x[:, 0] > 0) ^ np.isin(owners, swapped)).astype(np.int64)
        self.train_indices = [np.flatnonzero(owners == client) for client in range(len(sizes))]
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            network = Classifier(nn.Sequential(nn.Linear(2, 4), nn.Tanh()), 4, 2)
        self.learner = Learner(network, Samples(self.x, self.y, ["a", "b"], owners, NONE))
        usual = Schedule(self.learner, self.train_indices, len(sizes), 0, 20, None, 1, 1000, lr=0.5)
        self.schedule, self.folder = replace(usual, **changes), folder

    def train(self, method, value, fedavg=None):
        saved = self.folder / f"{len(list(self.folder.iterdir()))}.safetensors"
        return train(method, value, self.schedule, fedavg or {}, saved).state

    def accuracies(self, personal, state):
        return [
            self.learner.correct(personal(state, client), rows) / len(rows)
            for client, rows in enumerate(self.train_indices)
        ]

    def loss(self, weights, client):
        """Written out, so that it shares nothing with the learner."""
        head, bias, body, shift = weights.split([8, 2, 8, 4])
        rows = self.train_indices[client]
        hidden = torch.tanh(torch.from_numpy(self.x[rows]) @ body.view(4, 2).T + shift)
        logits = hidden @ head.view(2, 4).T + bias
        return nn.functional.cross_entropy(logits, torch.from_numpy(self.y[rows]))

    def grad(self, weights, client):
        return torch.func.grad(self.loss)(weights, client)


@pytest.fixture
def world(tmp_path_factory):
    return lambda *sizes, **options: World(tmp_path_factory.mktemp("world"), sizes, **options)


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mobilenet")
    model = MobileNetV2ForImageClassification(MobileNetV2Config(depth_multiplier=0.1))
    model.save_pretrained(folder)
    return folder, model.mobilenet_v2
