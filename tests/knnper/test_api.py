"""The public class, on a model whose features are its inputs."""

import copy
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier
from torch import nn
from torch.testing import assert_close

from disticl import DisticlError, KNNPer


@pytest.fixture
def head():
    torch.manual_seed(0)
    return nn.Linear(4, 3)


@pytest.fixture
def points():
    x = torch.randn(300, 4, generator=torch.Generator().manual_seed(1))
    return x, x[:, :3].argmax(1)


def test_weight_0_is_the_model_and_weight_1_the_plain_vote(head, points):
    x, y = points
    model = KNNPer(nn.Identity(), head, k=5, weight=0, scale=2)
    model.add(x[:20], y[:20])
    alone = head(x[20:]).double().softmax(1)
    assert_close(model.predict_proba(x[20:]), alone)
    peer = KNeighborsClassifier(5, weights=lambda d: np.exp(-d / 2)).fit(x[:20], y[:20])
    voted = torch.from_numpy(peer.predict_proba(x[20:])).double()
    for weight in (1, 0.3):
        model.weight = weight
        expected = weight * voted + (1 - weight) * alone
        assert_close(model.predict_proba(x[20:]), expected, atol=1e-5, rtol=0)
    assert torch.equal(model.predict(x[20:]), expected.argmax(1))


def test_tuning_trusts_whichever_is_right(head, points):
    x, y = points
    wrong = KNNPer(nn.Identity(), lambda v: -5 * v[:, :3])
    wrong.add(x[:200], y[:200])
    right = KNNPer(nn.Identity(), lambda v: 50 * v[:, :3])
    right.add(x[:200], (y[:200] + 1) % 3)
    assert (wrong.tune(x[200:], y[200:]), right.tune(x[200:], y[200:])) == (1, 0)
    assert (wrong.weight, len(wrong)) == (1, 200)
    assert wrong.tune(x[:0], []) == 1


def test_no_examples_or_fewer_than_k(head, points):
    x, _ = points
    model = KNNPer(nn.Identity(), head, weight=1)
    assert torch.equal(model.predict(x), head(x).argmax(1))
    assert model.add(x[:0], []) == []
    model.add(x[:2], [2, 2])
    assert model.predict(x).tolist() == [2] * 300
    assert model.predict(x[:0]).tolist() == []


def test_a_forgotten_example_leaves_no_trace(head, points, tmp_path):
    x, y = points
    model, fresh = (KNNPer(nn.Identity(), head) for _ in range(2))
    ids = model.add(x[:30], y[:30])
    before = model.predict_proba(x)
    model.forget(set(ids[:10]))
    model.forget(ids[0])
    fresh.add(x[10:30], y[10:30])
    assert torch.equal(model.predict_proba(x), fresh.predict_proba(x))
    assert not torch.equal(model.predict_proba(x), before)
    model.save(tmp_path / "kept")
    held = [row.numpy().tobytes() in (tmp_path / "kept").read_bytes() for row in x[:30]]
    assert held == [False] * 10 + [True] * 20


def test_a_full_datastore_forgets_its_oldest(head, points):
    x, y = points
    model, fresh = KNNPer(nn.Identity(), head, capacity=8), KNNPer(nn.Identity(), head)
    assert model.add(x[:6], y[:6]) + model.add(x[6:12], y[6:12]) == list(range(12))
    fresh.add(x[4:12], y[4:12])
    assert torch.equal(model.predict_proba(x), fresh.predict_proba(x))


def test_save_and_load_keep_everything_and_refuse_other_features(head, points, tmp_path):
    x, y = points
    features, path = nn.Linear(4, 4), tmp_path / "mine.safetensors"
    model = KNNPer(features, head, k=3, weight=0.7, scale=0.5, capacity=20)
    model.forget(model.add(x[:25], y[:25])[-1:])
    model.save(path)
    loaded = KNNPer.load(str(path), copy.deepcopy(features), head)
    assert torch.equal(loaded.predict_proba(x), model.predict_proba(x))
    assert (loaded.add(x[:2], y[:2]), len(loaded)) == ([25, 26], 20)
    with pytest.raises(DisticlError, match="other weights"):
        KNNPer.load(path, nn.Linear(4, 4), head)
    halved = KNNPer.load(path, copy.deepcopy(features).bfloat16(), head, check=False)
    assert (halved.ids, halved.k, halved.scale, halved.capacity) == (list(range(5, 24)), 3, 0.5, 20)
    assert (halved.predict(x) == model.predict(x)).float().mean() > 0.9
    features.reset_parameters()
    with pytest.raises(DisticlError, match="other weights"):
        model.add(x, y)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(DisticlError, match="cannot read"):
        KNNPer.load(path, features, head)


def test_a_datastore_of_format_1_opens():
    """The file holds (0, 0) of class 0 and (3, 4) of class 1, with k = 2, λ = 0.5 and scale 5."""
    path = Path(__file__).with_name("datastore_v1.safetensors")
    model = KNNPer.load(path, nn.Identity(), torch.zeros_like)
    nearest = 1 / (1 + np.exp(-1))
    assert model.predict_proba(torch.zeros(1, 2))[0, 0] == pytest.approx(0.25 + nearest / 2)


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: m.forward, lambda m: lambda x: m(x)])
def test_the_users_model_is_left_as_it_was(head, points, wrap):
    x, y = points
    features = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), nn.Dropout().eval())
    before = copy.deepcopy(features.state_dict())
    model = KNNPer(wrap(features), head)
    model.add(x, y)
    assert torch.equal(model.predict_proba(x), model.predict_proba(x))
    assert [layer.training for layer in features] == [True, True, False]
    assert_close(features.state_dict(), before)
    assert not torch.equal(features(x), features(x))


def test_arrays_texts_and_mappings_are_inputs_too(head, points):
    x, y = points
    kinds = [
        (nn.Linear(4, 4), x.double().numpy()),
        (nn.Linear(4, 4).forward, pd.DataFrame(x.double().numpy())),
        (nn.Linear(4, 4), x.tolist()),
        (nn.Linear(4, 4), list(x)),
        (lambda texts: x[[int(text) for text in texts]], [str(n) for n in range(300)]),
        (lambda batch: batch["a"] * batch["b"], {"a": x, "b": torch.ones(300, 1)}),
    ]
    for features, inputs in kinds:
        model = KNNPer(features, head, k=1, weight=1)
        model.add(inputs, y.numpy())
        assert torch.equal(model.predict(inputs), y)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda m, x: m.add(x[:3], [0, 1]), "3 inputs and 2 labels"),
        (lambda m, x: m.add(x[:2], [0, 3]), "labels must lie from 0 to 2"),
        (lambda m, x: m.add(x[:2], ["a", "b"]), "labels must be whole numbers"),
        (lambda m, x: m.add(x[:2], [0.5, 1]), "labels must be whole numbers"),
        (lambda m, x: m.add(x[:2] * np.nan, [0, 1]), "not a number"),
        (lambda m, x: m.predict(x[0]), "one vector for each input"),
        (lambda m, x: m.predict("a text"), "inputs must be a tensor"),
        (lambda m, x: m.forget([0, 99]), "ever given the id 99"),
        (lambda m, x: m.save("/dev/null/file"), "cannot write"),
        (lambda m, x: m.save(""), "names no file"),
        (lambda m, x: KNNPer(abs, lambda v: v[:, :1]).predict(x), "two or more classes"),
        (lambda m, x: setattr(m, "weight", 2), "weight must be a number from 0 to 1"),
        (lambda m, x: KNNPer(abs, abs, k=0), "k must be"),
        (lambda m, x: KNNPer(abs, abs, scale=0), "scale must be"),
        (lambda m, x: KNNPer(abs, abs, capacity=0.5), "capacity must be"),
        (lambda m, x: KNNPer(abs, abs).tune(x, [0] * 300), "add examples before"),
    ],
)
def test_misuse_names_its_cause_and_loses_nothing(head, points, misuse, message):
    x, y = points
    model = KNNPer(nn.Identity(), head)
    model.add(x[:5], y[:5])
    before = model.predict_proba(x)
    with pytest.raises(DisticlError, match=message):
        misuse(model, x)
    assert torch.equal(model.predict_proba(x), before)


def test_the_manuals_example_runs_and_gains(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", (root / "docs/personalise.md").read_text(), re.S)
    exec(code, names := {})
    assert names["after"] > names["before"] + 0.1


def test_the_authors_kernel_is_kept_with_the_datastore(head, points, tmp_path):
    x, y = points
    model = KNNPer(nn.Identity(), head, k=5, weight=1, scale=0.3, kernel="gaussian")
    model.add(x[:20], y[:20])
    model.save(tmp_path / "store")
    peer = KNeighborsClassifier(5, weights=lambda d: np.exp(-(d**2) / (4 * 0.3)))
    expected = torch.from_numpy(peer.fit(x[:20], y[:20]).predict_proba(x[20:])).double()
    loaded = KNNPer.load(tmp_path / "store", nn.Identity(), head)
    assert_close(loaded.predict_proba(x[20:]), expected, atol=1e-5, rtol=0)
    with pytest.raises(DisticlError, match="exponential or gaussian"):
        KNNPer(nn.Identity(), head, kernel="auto")


@pytest.mark.parametrize("classes", [["owl", "cat", "dog"], None])
def test_labels_may_be_strings(head, points, tmp_path, capsys, classes):
    x, y = points
    names = np.array(classes or ["cat", "dog", "owl"])
    numbered, named = KNNPer(nn.Identity(), head), KNNPer(nn.Identity(), head, classes=classes)
    for model, labels in ((numbered, y), (named, pd.Series(names[y]))):
        model.add(x[:50], labels[:50])
        model.tune(x[50:99], labels[50:99])
    assert ("sorted order" in capsys.readouterr().err) == (classes is None)
    named.save(tmp_path / "store")
    loaded = KNNPer.load(tmp_path / "store", nn.Identity(), head)
    assert (loaded.classes, loaded.predict(x)) == ([*names], [*names[numbered.predict(x)]])
    with pytest.raises(DisticlError, match="unknown label 'cats'"):
        loaded.add(x[:1], ["cats"])
    with pytest.raises(DisticlError, match="name 1 of 3 classes"):
        numbered.add(x[:1], ["cat"])
