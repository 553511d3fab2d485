"""Texts that share a row in the encoder's layers get the vectors that they would get alone."""

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from transformers import AutoConfig, AutoModel

from disticl.retrieval.encoder import Encoder
from disticl.retrieval.packing import pack_layers
from disticl.settings.names import DEFAULT_ENCODER

SHAPE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SHAPE |= {"intermediate_size": 32, "vocab_size": 50, "initializer_range": 0.5}


def tiny(kind, **more):
    torch.manual_seed(0)
    return AutoModel.from_config(AutoConfig.for_model(kind, **SHAPE, **more)).eval()


def batch(lengths, body):
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    ids = torch.randint(3, 49, mask.shape).where(mask, body.config.pad_token_id)
    return {"input_ids": ids, "attention_mask": mask.long()}, mask


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta"])
@pytest.mark.parametrize("seed", range(4))
@torch.inference_mode()
def test_packed_states_equal_padded_ones_with_fewer_tokens_computed(kind, seed):
    body, seen = tiny(kind), []
    inputs, real = batch([150, *np.random.default_rng(seed).integers(1, 60, 12).tolist()], body)
    expected = body(**inputs).last_hidden_state[real]
    body.encoder.layer[0].register_forward_pre_hook(lambda _, given: seen.append(given[0].shape))
    assert pack_layers(body)
    torch.testing.assert_close(body(**inputs).last_hidden_state[real], expected, atol=1e-4, rtol=0)
    assert [rows * width < 1.3 * real.sum() for rows, width, _ in seen] == [True]


@torch.inference_mode()
def test_a_nan_stays_with_its_text():
    body = tiny("bert")
    inputs, _ = batch([20, 5, 5], body)
    body.embeddings.word_embeddings.weight[49] = torch.nan
    inputs["input_ids"][1, 2] = 49
    pack_layers(body)
    assert body(**inputs).pooler_output.isnan().any(dim=1).tolist() == [False, True, False]


def test_layers_that_know_positions_or_order_are_left_alone():
    assert not pack_layers(tiny("mpnet"))
    assert not pack_layers(tiny("bert", is_decoder=True))


def test_the_default_encoder_gives_each_text_its_own_vector(helpdesk):
    texts = ["", "late " * 400, *(text for text, _ in helpdesk[:30])]
    alone = SentenceTransformer(DEFAULT_ENCODER).encode(texts, batch_size=1)
    np.testing.assert_allclose(Encoder(DEFAULT_ENCODER).embed(texts), alone, atol=1e-5)
