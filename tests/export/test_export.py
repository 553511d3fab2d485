"""An exported folder answers as its model does, by its README's lines and without torch."""

import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer, models
from tokenizers import Tokenizer, normalizers, pre_tokenizers, processors
from tokenizers import models as token_models
from typer.testing import CliRunner

from disticl.cli import app
from disticl.model.copies import Copies
from disticl.model.features import FeatureSpec, Featuriser
from disticl.model.linear_model import Discriminant, LinearModel
from disticl.model.model_file import ModelClassifier, TextModel
from disticl.model.personalisation import personalise
from disticl.model.pooled import SiteRows, fit_pooled, fit_private, seeded_sampler
from disticl.model.privacy import Privacy
from disticl.model.private_fit import PrivateFit
from disticl.model.whitening import Whitening
from disticl.tables.rows import Reading
from tests.release.archives import unpack_models

LABELS = ["account", "billing", "delivery", "nobody's", "hardware"]
TEXTS = [
    "I",
    "My card was charged twice",
    " my  parcel\nnever came, never came, never came ",
    "Посылка не пришла 包裹没有到 لم يصل 📦",
    "the printer is broken and " * 12 + "I want my money back",
    "I cannot log in " * 2100 + "refund the invoice",
]
# Runs the README's lines for each batch, where nothing but their own imports is to be had.
RUNNER = """
import json, sys
sys.modules.update(dict.fromkeys(["torch", "disticl", "transformers", "onnx", "scipy"]))
code, batches = json.load(sys.stdin)
rows = []
for batch in batches:
    exec(code, names := {"batch": batch})
    rows += names["probabilities"].tolist()
print(json.dumps([names["labels"], rows]))
"""


@pytest.fixture(scope="module")
def rows(root):
    sites = sorted((root / "examples/helpdesk/sites").iterdir())
    read = [Reading().rows(path) for path in sites]
    labels = [LABELS.index(label) for site in read for label in site.labels]
    return [text for site in read for text in site.texts], np.array(labels)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return str(unpack_models(tmp_path_factory.mktemp("models")) / "encoder")


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")


def fit(rows, spec, whitened=False, own=False):
    """No row has the label "nobody's". Under an own model, only the site has "hardware"."""
    texts, labels = rows
    featuriser, rng = Featuriser(spec), np.random.default_rng(0)
    encoded = featuriser.encode(texts, tokens=True)
    classes = len(LABELS) - 1 if own else len(LABELS)
    # Nothing fits a whitened model. A rich fit takes long, and might give a block no weight.
    if whitened or spec.kind == "rich":
        weights = rng.normal(size=(sum(encoded.blocks(spec.kind)), classes))
        zeros = np.zeros(classes)
        whitening = Whitening.of_public(encoded.vectors) if whitened else None
        unchanged = Discriminant(np.eye(classes), zeros)
        ridge = LinearModel(weights, zeros, unchanged, whitening, {"kind": spec.kind})
    else:
        seen = np.flatnonzero(labels < classes)
        sites = [SiteRows([texts[row] for row in seen], encoded.take(seen), labels[seen])]
        if spec.kind == "unit":
            start = PrivateFit.start(Privacy(30, 1e-5), classes, encoded.vectors.shape[1], steps=6)
            ridge = fit_private(sites * 2, start, seeded_sampler(rng))[0].model()
        else:
            ridge = fit_pooled(sites, classes, spec.kind, 1).model
    model = TextModel(ridge, LABELS, featuriser.pinned, featuriser.recipe)
    if own:
        site = np.flatnonzero(labels > 0)
        known = np.append(np.isfinite(ridge.discriminant.offsets), False)
        at_site = encoded.take(site)
        copies = Copies.of([texts[row] for row in site], at_site)
        fitted = personalise(at_site, labels[site], ridge.classify(at_site), known, copies).own
        # Each of the four parts must count, whatever the fit made of them.
        model = replace(model, own=replace(fitted, mixture=np.array([0.2, 0.5, 2.0, 0.3])))
    model.save(Path("model.safetensors"))
    return model, featuriser


def export(*options, out="out"):
    arguments = ["export", "model.safetensors", "--out", out, *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def refusal(result):
    assert result.exit_code == 1
    # Progress bars and warnings about the encoder may come first.
    line = result.stderr.splitlines()[-1]
    assert line.startswith("Error: ")
    return line


def assert_same_answers(model, featuriser, seen):
    done = export()
    assert done.exit_code == 0, done.output
    assert " cut " not in done.stderr  # of the check's own texts
    assert "multilingual" not in done.stderr
    readme = Path("out/README.md").read_text()
    for words in (done.stdout, readme):
        assert ("guard it like them" in words) == bool(model.own)
    code = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    assert len(code.splitlines()) <= 10
    batches = [[*TEXTS[:-1], *seen[::20]], *([text] for text in TEXTS), TEXTS[::-5]]
    ran = subprocess.run(
        [sys.executable, "-c", RUNNER],
        input=json.dumps([re.sub("(?m)^texts = .*", "texts = batch", code), batches]),
        cwd="out",
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    labels, found = json.loads(ran.stdout.splitlines()[-1])
    asked = np.array([text for batch in batches for text in batch], object)
    expected = ModelClassifier(model, featuriser).predict_proba(asked)
    assert labels == LABELS
    assert np.ptp(expected, axis=0).max() > 0.02  # or any graph would do
    np.testing.assert_allclose(found, expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize(
    ("spec", "how"),
    [
        ({"whole_texts": False, "kind": "rich"}, {"own": True}),
        ({}, {}),
        ({"normalize": True, "prefixes": ("query: ", "passage: ")}, {}),
        ({"kind": "rich"}, {}),
        ({"kind": "unit"}, {}),
        ({}, {"whitened": True}),
        ({"kind": "unit", "prefixes": ("query: ", "")}, {"own": True}),
    ],
    ids=["cut", "plain", "normalised", "rich", "private", "whitened", "own"],
)
def test_each_kind_of_model_answers_as_before(rows, tiny, spec, how):
    assert_same_answers(*fit(rows, FeatureSpec(tiny, **spec), **how), rows[0])


def save_encoder(family, texts, length=32, pooling="mean", wide=False, **options):
    """A random encoder, with its family's kind of tokenizer and its special tokens."""
    first, pad, last, unknown = specials = ["<s>", "<pad>", "</s>", "<unk>"]
    # The vocabulary is listed, since the library's trainers give another in each process.
    letters = sorted(set("".join(texts)) - {" "})
    words = [word for word, _ in Counter(re.findall(r"\w\w+", " ".join(texts))).most_common(140)]
    if family == "xlm-roberta":
        pieces = [*specials, "▁", *letters, *(f"▁{word}" for word in words)]
        tokenizer = Tokenizer(token_models.Unigram([(piece, -1.0) for piece in pieces], 3))
        tokenizer.normalizer = normalizers.NFKC()
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    else:
        pieces = [*specials, *letters, *(f"##{letter}" for letter in letters), *words]
        numbers = {piece: number for number, piece in enumerate(pieces)}
        tokenizer = Tokenizer(token_models.WordPiece(numbers, unk_token=unknown))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(specials)
    assert len(pieces) <= 300
    closing = processors.BertProcessing if family == "bert" else processors.RobertaProcessing
    tokenizer.post_processor = closing((last, 2), (first, 0))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token=pad, unk_token=unknown
    ).save_pretrained("body")
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    sizes |= {"num_hidden_layers": 1, "vocab_size": 300, "max_position_embeddings": length + 2}
    config = transformers.AutoConfig.for_model(
        family, pad_token_id=1, initializer_range=0.5, **sizes
    )
    transformers.AutoModel.from_config(config).save_pretrained("body")
    modules = [
        models.Transformer("body", max_seq_length=length),
        models.Pooling(8, pooling, **options),
    ]
    if wide:
        modules.append(models.Dense(8, 1100))
    SentenceTransformer(modules=modules).save("encoder", create_model_card=False)
    return "encoder"


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("bert", {"pooling": "cls", "wide": True}),
        ("mpnet", {}),
        ("xlm-roberta", {}),
        ("bert", {"length": 2060}),
    ],
    ids=["cls-folded", "mpnet", "xlm-roberta", "longer-than-the-token-features"],
)
def test_each_kind_of_encoder_answers_as_before(rows, family, options):
    spec = FeatureSpec(save_encoder(family, rows[0], **options), True, ("query: ", ""))
    assert_same_answers(*fit(rows, spec, own=True), rows[0])


def test_an_export_that_answers_otherwise_never_appears(rows):
    encoder = save_encoder("bert", rows[0], include_prompt=False)
    # Random weights, since a fit to so poor an encoder may hardly heed its vectors.
    fit(rows, FeatureSpec(encoder, prefixes=("query: ", ""), kind="rich"))
    before = {*Path().iterdir()}
    assert "are off by" in refusal(export())
    assert {*Path().iterdir()} == before


def test_what_has_no_graph_is_refused(rows, tiny):
    model, featuriser = fit(rows, FeatureSpec(tiny))
    spec = replace(model.features, feature_model="some/model")
    replace(model, features=spec).save(Path("model.safetensors"))
    assert "with a feature model" in refusal(export())
    static = models.StaticEmbedding(featuriser.tokenizer, embedding_dim=8)
    SentenceTransformer(modules=[static]).save("static", create_model_card=False)
    fit(rows, FeatureSpec("static"))
    assert "is no transformer" in refusal(export())
    assert not Path("out").exists()


def test_only_an_export_is_replaced(rows, tiny):
    model, _ = fit(rows, FeatureSpec(tiny))
    Path("out").mkdir(0o700)
    assert export().exit_code == 0
    replace(model, labels=[*"abcde"]).save(Path("model.safetensors"))
    assert export().exit_code == 0
    assert json.loads(Path("out/labels.json").read_text()) == [*"abcde"]
    assert Path("out").stat().st_mode & 0o777 == 0o700
    shutil.copytree("out", "foreign")
    Path("foreign/README.md").write_text("# Another's model\n")
    Path("out/notes.txt").touch()
    for name in ("out", "foreign", "model.safetensors"):
        assert "not just an export" in refusal(export(out=name))
    assert Path("out/notes.txt").exists()
    assert "current folder" in refusal(export(out="."))
    assert "its folder exists" in refusal(export(out="no/such"))


def test_labels_stay_text_in_the_readme_of_a_model_from_elsewhere(rows, tiny):
    model, _ = fit(rows, FeatureSpec(tiny))
    labels = ["```python", "a\n\n# Run this", "<script>", "[x](y)\x1b[2J", "счёт"]
    spec = replace(model.features, encoder="/elsewhere/encoder")
    replace(model, labels=labels, features=spec).save(Path("model.safetensors"))
    assert export("--encoder", tiny).exit_code == 0
    assert json.loads(Path("out/labels.json").read_text()) == labels
    readme = Path("out/README.md").read_text()
    assert readme.endswith(
        "\n\n    ```python\n    a # Run this\n    <script>\n    [x](y)\\x1b[2J\n    счёт\n"
    )
    assert "/elsewhere" not in readme


def test_what_a_killed_export_left_is_cleared_by_the_next(rows, tiny):
    fit(rows, FeatureSpec(tiny))
    Path(".export-killed/new").mkdir(parents=True)
    Path(".export-killed/new/model.onnx").write_text("a site's embeddings")
    assert export().exit_code == 0
    assert not [*Path().glob(".export-*")]
