import copy

import pytest

from disticl.errors import DisticlError
from disticl.llm.local.tokens import PromptTokenizer

TURNS = "{% for m in messages %}User: {{ m.content }}\n{% endfor %}Assistant:\n"


@pytest.mark.parametrize("kind", ["bpe", "sentencepiece"])
@pytest.mark.parametrize(
    "prompt", ["My order\nTopic: ", "My order\nTopic:", "My ord", "Hi  ", "Hi\n"]
)
def test_context_and_label_are_the_tokens_of_the_whole_text(tokenizers, kind, prompt):
    labels = ["er", "order", "late order"]
    request = PromptTokenizer(tokenizers[kind]).request(prompt, labels)
    for label, tokens in zip(labels, request.labels, strict=True):
        assert tokens
        assert list(request.context + tokens) == tokenizers[kind](prompt + label)["input_ids"]


@pytest.mark.parametrize("kind", ["bpe", "sentencepiece"])
def test_a_trailing_space_belongs_to_the_label(tokenizers, kind):
    tokenizer = PromptTokenizer(tokenizers[kind])
    assert tokenizer.request("Topic: ", ["order", "x"]) == tokenizer.request(
        "Topic:", [" order", " x"]
    )


@pytest.mark.parametrize(
    ("kind", "template", "expected"),
    [
        ("bpe", None, 0),
        ("bpe", TURNS, 0),
        ("sentencepiece", None, 1),
        ("sentencepiece", TURNS, 1),
        ("sentencepiece", "{{ bos_token }}" + TURNS, 1),
    ],
)
def test_one_bos_where_the_model_wants_it(tokenizers, kind, template, expected):
    tokenizer = copy.deepcopy(tokenizers[kind])
    tokenizer.chat_template = template
    context = PromptTokenizer(tokenizer, bool(template)).request("Hi\nTopic: ", ["a", "b"]).context
    assert context.count(tokenizer.bos_token_id) == expected
    assert (context[0] == tokenizer.bos_token_id) == bool(expected)
    assert ("Assistant:" in tokenizer.decode(context)) == bool(template)
    assert tokenizer.decode(context).endswith("Topic:")


@pytest.mark.parametrize("kind", ["bpe", "sentencepiece"])
@pytest.mark.parametrize("chat", [False, True])
def test_a_special_token_in_a_text_stays_text(tokenizers, kind, chat):
    tokenizer = copy.deepcopy(tokenizers[kind])
    tokenizer.chat_template = TURNS
    prompt = f"Help {tokenizer.eos_token} me\nTopic: "
    context = PromptTokenizer(tokenizer, chat).request(prompt, ["a", "b"]).context
    assert tokenizer.eos_token_id not in context


def test_chat_needs_a_template(tokenizers):
    with pytest.raises(DisticlError, match="no chat template"):
        PromptTokenizer(tokenizers["bpe"], chat=True)
