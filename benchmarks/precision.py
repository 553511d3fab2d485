"""Count the predictions that each precision changes, and profile the scorer in fp32."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.scorer.cases import CASES, draw
from benchmarks.scorer.machine import cpu_name
from disticl.llm.local.huggingface import HuggingFaceLLM
from disticl.settings.names import Precision

PRECISIONS: tuple[Precision, ...] = ("fp32", "bf16", "fp16")
PRODUCTS = ("aten::mm", "aten::addmm", "aten::addmm_", "mkldnn::_linear_pointwise")


def _profile(llm: HuggingFaceLLM, prompts: list[str], labels: list[str]) -> str:
    with torch.profiler.profile() as profile:
        start = time.perf_counter()
        llm.score(prompts, labels)
        total = 1e6 * (time.perf_counter() - start)
    spent = {event.key: event.self_cpu_time_total / total for event in profile.key_averages()}
    linear = sum(spent.get(name, 0) for name in PRODUCTS)
    attention = sum(share for name, share in spent.items() if "scaled_dot_product" in name)
    return f"{linear:.0%} | {attention:.0%} | {1 - linear - attention:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--prompts", type=int, default=50, help="of each data set")
    parser.add_argument("--k", type=int, default=2)
    options = parser.parse_args()
    cases = [
        replace(CASES[n], k=options.k, queries=options.prompts) for n in ("subj", "sst5", "agnews")
    ]
    loads = [draw(case, options.data_dir, 0, lambda _: True) for case in cases]

    print(f"{options.model}; {cpu_name()}; {torch.get_num_threads()} threads\n")
    print("| Precision | Predictions changed | Largest change in log-probability | Speed-up |")
    print("| --- | ---: | ---: | ---: |")
    reference, seconds = [], []
    for precision in PRECISIONS:
        llm = HuggingFaceLLM(options.model, precision=precision)
        llm.score(["Warm"], [" up"])
        start = time.perf_counter()
        scores = [llm.score(load.prompts, load.labels) for load in loads]
        seconds.append(time.perf_counter() - start)
        if precision == "fp32":
            reference, exact = scores, llm
        pairs = list(zip(scores, reference, strict=True))
        changed = np.concatenate([a.argmax(axis=1) != b.argmax(axis=1) for a, b in pairs])
        moved = max(abs(a - b).max() for a, b in pairs)
        speed = seconds[0] / seconds[-1]
        print(f"| {precision} | {changed.sum()} of {len(changed)} | {moved:.3f} | {speed:.2f} |")

    print("\n| Case | Linear layers | Attention | Everything else |\n| --- | ---: | ---: | ---: |")
    for case in CASES.values():
        load = draw(case, options.data_dir, 0, lambda text: len(text) < 6000)
        print(f"| {case.title}, k = {case.k} | {_profile(exact, load.prompts, load.labels)} |")


if __name__ == "__main__":
    main()
