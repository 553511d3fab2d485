"""The command line."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import replace
from pathlib import Path

from benchmarks.llama_cpp import program

from .cases import CASES, Case
from .process import PEERS, interpreter

_MODELS = ["HuggingFaceTB/SmolLM2-135M"]


def parse_options() -> Namespace:
    parser = ArgumentParser(
        prog="python -m benchmarks.scorer", description="Time our scorer beside its peers."
    )
    add = parser.add_argument
    add("--data-dir", type=Path, required=True, help="holds a folder for each case")
    add("--output-dir", type=Path, default=Path("results/bench"), help="default: %(default)s")
    add("--models", nargs="+", default=_MODELS, help="default: %(default)s")
    add(
        "--cases",
        nargs="+",
        type=_case,
        default=list(CASES.values()),
        metavar="NAME[=QUERIES]",
        help="default: " + " ".join(f"{case.name}={case.queries}" for case in CASES.values()),
    )
    add("--batch-sizes", nargs="+", type=_positive, help="to try; default: a few for each case")
    add("--rounds", type=_positive, default=1, help="default: %(default)s")
    add("--threads", type=_positive, default=2, help="default: %(default)s")
    add("--seed", type=int, default=0, help="default: %(default)s")
    options = parser.parse_args()

    if options.batch_sizes:
        sizes = tuple(sorted(set(options.batch_sizes)))
        options.cases = [replace(case, batch_sizes=sizes) for case in options.cases]
    for case in options.cases:
        if not (options.data_dir / case.name).is_dir():
            parser.error(f"{options.data_dir} has no folder {case.name}")
    for peer in PEERS:
        if not interpreter(peer).exists():
            parser.error(f"{peer} has no environment yet; `make bench` builds it")
    if not program("llama-server"):
        parser.error("llama.cpp is missing; `make bench` installs it")
    return options


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def _case(text: str) -> Case:
    name, given, queries = text.partition("=")
    if name not in CASES:
        raise ArgumentTypeError(f"no case {name!r}; choose from {', '.join(CASES)}")
    return replace(CASES[name], queries=_positive(queries)) if given else CASES[name]
