"""A run as Markdown tables."""

import platform
from collections.abc import Callable, Iterable, Sequence
from statistics import geometric_mean

from .flops import METHOD
from .process import LM_EVAL, OPENICL, OURS, PEERS
from .results import OURS_BY_PERPLEXITY, Result, Run

_NAMES = {OURS: "disticl", LM_EVAL: "lm-eval", OPENICL: "OpenICL"}
_GROUPS: dict[str, Callable[[Result], bool]] = {
    "All": lambda result: True,
    "Without Banking77": lambda result: result.case.name != "banking77",
    "Two labels": lambda result: result.labels == 2,
    "Five labels": lambda result: result.labels == 5,
}


def render(run: Run) -> str:
    sections = (_setting, _speed, _means, _answers, _resources, _trials)
    return "\n\n".join(block for section in sections for block in section(run)) + "\n"


def _setting(run: Run) -> list[str]:
    rates = ", ".join(f"{name} {rate:.0f}" for name, rate in run.rates.items())
    facts = [
        f"CPU: {run.cpu}; {run.threads} threads; fp32; no score cache; seed {run.seed}",
        f"Best fp32 matrix products, GFLOP/s: {rates}",
        f"Python {platform.python_version()}",
        *(", ".join(map(" ".join, versions.items())) for versions in run.versions.values()),
        f"The run took {run.minutes:.1f} minutes" if run.finished else "**The run is unfinished**",
    ]
    return ["# Scorer benchmark", "\n".join(f"- {fact}" for fact in facts)]


def _speed(run: Run) -> list[str]:
    def cells(result: Result) -> list[object]:
        ours = _spread(result, OURS)
        if OURS_BY_PERPLEXITY in result.rounds:
            ours += f"; by perplexity {_spread(result, OURS_BY_PERPLEXITY)}"
        return [
            result.case.queries,
            f"{result.work.prompt_tokens:.0f}",
            ours,
            *(_spread(result, peer) for peer in PEERS),
            *(f"{result.ratio(peer):.2f}" for peer in PEERS),
        ]

    header = ["Queries", "Tokens per prompt", *_NAMES.values(), "× lm-eval", "× OpenICL"]
    rounds = len(run.results[0].times(OURS))
    return [
        "## Seconds per query",
        f"Median (min–max) of {rounds} interleaved rounds on the same prompts. Tokenising is "
        "timed; loading and warm-up are not. Each ratio compares ours under that peer's rule: "
        "likelihood for lm-eval, perplexity for OpenICL. The rules differ only where labels "
        "differ in length.",
        _by_case(run, header, cells),
    ]


def _means(run: Run) -> list[str]:
    rows = [
        [name, len(group), *(f"{geometric_mean(r.ratio(p) for r in group):.2f}" for p in PEERS)]
        for name, belongs in _GROUPS.items()
        if (group := list(filter(belongs, run.results)))
    ]
    return ["## Geometric means", _table(["Cases", "Count", "× lm-eval", "× OpenICL"], rows)]


def _answers(run: Run) -> list[str]:
    def cells(result: Result) -> list[object]:
        same = (f"{result.agreeing(peer)} of {result.case.queries}" for peer in PEERS)
        return [f"{result.largest_difference():.1e}", *same]

    header = [
        "Largest log-probability difference from lm-eval",
        *(f"Same prediction as {_NAMES[peer]}" for peer in PEERS),
    ]
    return ["## Answers", _by_case(run, header, cells)]


def _resources(run: Run) -> list[str]:
    def cells(result: Result) -> list[object]:
        used = (
            f"{run.share_of_best_rate(result, name):.1%}, {result.peak_mib(name):,.0f} MiB"
            for name in _NAMES
        )
        return [f"{result.work.flops / 1e9:.1f}", *used]

    return [
        "## Share of the best matrix-product rate, and peak memory",
        f"{METHOD} Memory is the worker's peak resident size while it scores, weights included.",
        _by_case(run, ["Useful GFLOP per query", *_NAMES.values()], cells),
    ]


def _trials(run: Run) -> list[str]:
    def cell(result: Result, peer: str) -> str:
        trial = result.trials[peer]
        text = f"**{trial.best}** ({trial})"
        if trial.gain_out_of_reach > 1:
            text += f"; {trial.gain_out_of_reach:.2f} times faster given more queries"
        return text

    return [
        "## Batch sizes",
        "The size used, then seconds per sequence at each size tried. A peer uses the best size "
        "that the case can fill; OpenICL batches across queries only.",
        _by_case(run, [_NAMES[peer] for peer in PEERS], lambda r: [cell(r, p) for p in PEERS]),
    ]


def _spread(result: Result, scorer: str) -> str:
    times = result.times(scorer)
    return f"{result.seconds(scorer):.2f} ({min(times):.2f}–{max(times):.2f})"


def _by_case(run: Run, header: Sequence[str], cells: Callable[[Result], list[object]]) -> str:
    rows = (
        [result.model.split("/")[-1], f"{result.case.title}, k = {result.case.k}", *cells(result)]
        for result in run.results
    )
    return _table(["Model", "Case", *header], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
