"""The fast scorer beside the plain one, and its speed, at each precision."""

import gc
import timeit
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any, cast

import numpy as np
import torch

from disticl.llm.base import Scores
from disticl.llm.local.architectures import as_decoder
from disticl.llm.local.packed import PackedScorer
from disticl.llm.local.plain import PlainScorer
from disticl.llm.local.precision import DTYPES, products_in
from disticl.llm.local.tokens import Request

from .model import CONTEXT, Shape, build, requests

# The most that a token's log-probability may differ from the plain scorer's in fp32.
TOLERANCES = {"fp32": 1e-3, "tf32": 2e-2, "fp16": 3e-2, "bf16": 0.2}
HEADER = ["Precision", "Largest difference", "Prompts/s", "Share of matrix rate", "lm-eval's/s"]
_TIMED_LENGTH = 1100  # tokens, as in a Subj prompt with k = 32


def _per_token(scorer: PackedScorer | PlainScorer, asked: Sequence[Request]) -> Scores:
    """Each label's mean, alone and beside the prompt's own, which takes another path."""
    rows = np.zeros((2, len(asked), len(asked[0].labels) + 1))
    for with_context in (False, True):
        for n, labels, context in scorer.score(asked, with_context):
            lengths = [*map(len, asked[n].labels), len(asked[n].context)]
            rows[int(with_context), n] = np.append(labels, context) / lengths
    return rows


def _seconds(work: Callable[[], object], device: torch.device) -> float:
    def waited() -> None:
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()

    return min(timeit.repeat(waited, number=1, repeat=2))


def _matrix_rate(device: torch.device, dtype: torch.dtype) -> float:
    size = 8192 if device.type == "cuda" else 256
    x = torch.randn(size, size, device=device, dtype=dtype)
    return 10 * 2 * size**3 / _seconds(lambda: [x @ x for _ in range(10)], device)


def _lm_eval_rate(model: Any, asked: Sequence[Request]) -> str:
    """At the better of two batch sizes. It gets tokens too, so it needs no real tokenizer."""
    if not find_spec("lm_eval"):
        return "not installed"
    from lm_eval.models.huggingface import HFLM
    from tokenizers import Tokenizer
    from tokenizers.models import WordLevel
    from transformers import PreTrainedTokenizerFast

    words = Tokenizer(WordLevel({"end": 0}, "end"))
    tokenizer = cast(Any, PreTrainedTokenizerFast)(tokenizer_object=words, eos_token="end")
    pairs = [(None, list(own.context), list(label)) for own in asked for label in own.labels]

    def seconds(batch_size: int) -> float:
        peer = HFLM(pretrained=model, tokenizer=tokenizer, batch_size=batch_size)
        return _seconds(lambda: peer._loglikelihood_tokens(pairs, disable_tqdm=True), model.device)

    return f"{len(asked) / min(map(seconds, (1, 8))):.1f}"


def check(shape: Shape, device: torch.device, precisions: Sequence[str]) -> bool:
    """Prints a row for each precision. Returns whether all were within their tolerance."""
    asked = requests(shape, [CONTEXT - 2, CONTEXT - 300, 700, 300, 41], [1, 2, 3], shared=40)
    lengths = np.linspace(0.9, 1.1, shape.timed_prompts) * _TIMED_LENGTH
    timed = requests(shape, lengths.astype(int).tolist(), [1] * 5, shared=8)
    exact = _per_token(PlainScorer(build(shape, device, torch.float32)), asked)
    print(f"| {' | '.join(HEADER)} |\n{'| --- ' * len(HEADER)}|")
    passed = []
    for precision in precisions:
        gc.collect()
        torch.cuda.empty_cache()
        with products_in(precision):
            difference, cells = _at(shape, device, precision, asked, timed, exact)
        passed.append(bool(difference <= TOLERANCES[precision]))
        verdict = "" if passed[-1] else f" (FAILED: over {TOLERANCES[precision]:g})"
        print(f"| {precision} | {difference:.1e}{verdict} | {' | '.join(cells)} |", flush=True)
    return all(passed)


def _at(
    shape: Shape,
    device: torch.device,
    precision: str,
    asked: Sequence[Request],
    timed: Sequence[Request],
    exact: Scores,
) -> tuple[float, list[str]]:
    dtype = cast(torch.dtype, DTYPES[precision])
    model = build(shape, device, dtype)
    peer = _lm_eval_rate(model, timed[:16])
    decoder = as_decoder(model)
    assert decoder is not None
    scorer = PackedScorer(decoder, as_on_gpu=True)
    difference = float(abs(_per_token(scorer, asked) - exact).max())
    rate = len(timed) / _seconds(lambda: list(scorer.score(timed, False)), device)
    share = (
        rate
        * shape.flops(_TIMED_LENGTH)
        / _matrix_rate(device, dtype if device.type == "cuda" else torch.float32)
    )
    return difference, [f"{rate:.1f}", f"{share:.0%}", peer]
