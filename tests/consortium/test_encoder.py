"""The encoder travels with the round as ONNX, and no file from another party makes us run code."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from sentence_transformers import SentenceTransformer

from disticl import DisticlError, Federation, load_model
from disticl.consortium.protocol.sealing import Message
from disticl.model import conversion
from disticl.model.encoder import Encoder
from disticl.model.encoder_file import ConversionError, EncoderFile
from disticl.model.model_file import TextModel
from disticl.model.named_models import open_featuriser
from disticl.model.onnx_encoder import _OnnxNetwork
from tests.consortium.conftest import ONE_STEP, kinds_in_folder, refused

TEXTS = ["Where is my parcel?", "I was charged twice", "late " * 900]


@pytest.fixture
def team(team):
    """Its encoder is a copy that a test may change, with the files of sentence-transformers."""
    SentenceTransformer(str(team.encoder)).save("encoder")
    team.encoder = Path("encoder").absolute()
    return team


def named_model(team):
    """Save a shared model that only names its encoder, as one from `fit` does."""
    team.invite(*ONE_STEP)
    team.open_total()
    model = TextModel.load(Path("shared.safetensors"))
    replace(model, encoder_file=None).save(Path("named.safetensors"))


def test_a_site_and_its_model_need_no_original_and_the_folder_keeps_no_copy(team):
    team.invite(*ONE_STEP)
    assert "encoder" in kinds_in_folder()
    team.encoder.rename("elsewhere")
    team.finish()
    assert "encoder" not in kinds_in_folder()
    assert team.invite_after().exit_code == 0
    team.finish()
    shutil.rmtree("state")
    found = load_model("north.safetensors").predict_proba(TEXTS)

    own = TextModel.load(Path("north.safetensors"))
    replace(own, encoder_file=None).save(Path("named.safetensors"))
    by_torch = load_model("named.safetensors", encoder="elsewhere").predict_proba(TEXTS)
    np.testing.assert_allclose(found, by_torch, atol=1e-3)


def test_under_epsilon_no_bit_of_a_vector_depends_on_the_other_rows(team, helpdesk):
    team.invite()
    terms, file = team.exchange.terms, team.exchange.encoder(Path("copy.onnx"))
    featuriser = open_featuriser(terms.features, terms.recipe, None, None, file)
    texts = [*TEXTS, *(text for text, _ in helpdesk[:40])]
    alone = [featuriser.encode([text]).vectors[0] for text in texts]
    np.testing.assert_array_equal(featuriser.encode(texts).vectors, alone)


def test_another_encoder_than_that_of_the_terms_is_refused_before_anything_leaves(team):
    team.invite()
    team.post("encoder", Message({}, b"another"))
    assert refused(team.join("north"), "is not what the coordinator sent")
    assert kinds_in_folder() == {"terms", "encoder"}
    team.file("", "encoder").unlink()
    assert "Waiting for the encoder" in team.join("north").output
    team.combine()
    assert "Waiting for the keys" in team.join("north").output


def test_an_encoder_without_a_graph_goes_by_its_name(team, monkeypatch):
    def fail(encoder):
        raise ConversionError("it has no graph")

    monkeypatch.setattr("disticl.consortium.coordinator.invite.convert", fail)
    assert "needs the full package" in team.invite(*ONE_STEP).output
    assert team.finish()["north"]["status"] == "done"


def with_external_data(model):
    tensor = model.graph.initializer[0]
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="north.csv")


def with_custom_operator(model):
    model.graph.node[0].domain = "com.example"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(with_external_data, "external data"), (with_custom_operator, "custom operator")],
)
def test_a_graph_that_does_more_than_compute_is_refused(team, monkeypatch, spoil, cause):
    graph = onnx.load_model_from_string(conversion.convert(Encoder("encoder")).content)
    spoil(graph)
    spoilt = EncoderFile(graph.SerializeToString())
    monkeypatch.setattr("disticl.consortium.coordinator.invite.convert", lambda _: spoilt)
    team.invite()
    assert refused(team.join("north"), cause)
    assert kinds_in_folder() == {"terms", "encoder"}


def test_a_model_that_names_an_encoder_with_code_runs_none(team):
    named_model(team)
    Path("encoder/train_script.py").write_text("raise SystemExit('this is never run')")
    assert team.run("ask", "Hi", "--model", "named.safetensors").exit_code == 0

    Path("encoder/custom.py").write_text("open('ran', 'w')")
    modules = json.loads(Path("encoder/modules.json").read_text())
    modules[-1]["type"] = "custom.Module"
    Path("encoder/modules.json").write_text(json.dumps(modules))
    for command in (["ask", "Hi", "--model"], ["export", "--out", "out"]):
        assert refused(team.run(*command, "named.safetensors"), "would run code of its own")
    with pytest.raises(DisticlError, match="would run code of its own"):
        load_model("named.safetensors")
    with pytest.raises(DisticlError, match="would run code of its own"):
        Federation(model="named.safetensors")
    assert not Path("ran").exists()


def test_a_copy_of_the_encoder_counts_only_if_it_is_whole_and_the_same(team):
    named_model(team)
    team.encoder.rename("copy")
    Path("copy/README.md").write_text("A note of ours.")
    asking = ["ask", "Hi", "--model", "named.safetensors", "--encoder", "copy"]
    asked = team.run(*asking, "--json")
    assert asked.exit_code == 0
    by_command = json.loads(asked.stdout)
    with Federation(model="named.safetensors", encoder="copy") as federation:
        assert federation.ask("Hi").probabilities == pytest.approx(by_command["probabilities"])
    pooling = Path("copy/1_Pooling/config.json")
    pooling.write_text(pooling.read_text() + " ")
    assert refused(team.run(*asking), "is not the encoder that was agreed on")
    with pytest.raises(DisticlError, match="copy"):
        Federation(model="named.safetensors", encoder="copy")
    Path("copy/modules.json").unlink()
    assert refused(team.run(*asking), "lacks modules.json")


def test_a_row_for_which_the_graph_fails_does_not_stop_a_private_site(team, monkeypatch):
    team.invite(*ONE_STEP)
    embed_texts, chosen = _OnnxNetwork.embed_texts, pd.read_csv("north.csv")["text"][3]

    def fail_for_one(network, texts, prefix):
        if texts == [chosen]:
            return network.embed_tokens([[10**9]])  # a token that the graph cannot look up
        return embed_texts(network, texts, prefix)

    monkeypatch.setattr(_OnnxNetwork, "embed_texts", fail_for_one)
    team.turn()
    assert "counts as zero" in team.join("north").output
    assert team.finish()["north"]["status"] == "done"
