"""Say which of a study's figures differ from its reference by more than rounding explains."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean

from disticl.runner.finished import Finished, Key, Run
from disticl.runner.tolerances import is_trained, mean_tolerance, tolerance


@dataclass(frozen=True)
class Comparison:
    agrees: bool
    lines: list[str]


def compare(study: Finished, reference: Finished) -> Comparison:
    shared = [key for key in reference.runs if key in study.runs]
    columns = [column for column in reference.columns if column in study.columns]
    faults, counts = [], Counter[str]()
    for key in shared:
        run, expected = study.runs[key], reference.runs[key]
        for column in (column for column in columns if run[column] or expected[column]):
            gap, limit = _gap(run, expected, column)
            counts["equal" if not gap else "within" if gap <= limit else "beyond"] += 1
            if gap > limit:
                allowed = f" (rounding explains {limit:.3g})" * (0 < limit < math.inf)
                faults.append(
                    f"{' / '.join(key)}: {column} is {run[column] or 'empty'}, and "
                    f"{expected[column] or 'empty'} in the reference{allowed}"
                )
    faults += _drifts((study.runs[key], reference.runs[key]) for key in shared)
    if missing := reference.runs.keys() - study.runs.keys():
        faults.append(f"The study lacks {_counted(missing)}.")
    if absent := [column for column in reference.columns if column not in columns]:
        faults.append(f"The study lacks the columns {', '.join(absent)}.")
    summary = (
        f"Of {counts.total():,} figures in {len(shared):,} runs, {counts['equal']:,} are equal, "
        f"{counts['within']:,} are within rounding, and {counts['beyond']:,} differ by more."
    )
    verdict = f"{study.folder} {'differs from' if faults else 'agrees with'} {reference.folder}."
    return Comparison(not faults, [*faults, *_notes(study, reference), summary, verdict])


def _gap(run: Run, expected: Run, column: str) -> tuple[float, float]:
    """The difference and its limit. Different words, or a number and none, are infinitely apart."""
    found, wanted = _number(run[column]), _number(expected[column])
    if found is None or wanted is None:
        return 0 if run[column] == expected[column] else math.inf, tolerance(expected, column, 0)
    return abs(found - wanted), tolerance(expected, column, wanted)


def _number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None


def _drifts(pairs: Iterable[tuple[Run, Run]]) -> Iterator[str]:
    """A trained method may be within its limit in every run, and still be worse in all of them."""
    changes = defaultdict(list)
    for run, expected in pairs:
        found, wanted = _number(run["accuracy"]), _number(expected["accuracy"])
        if is_trained(expected) and found is not None and wanted is not None:
            changes[run["method"]].append(found - wanted)
    for method, own in changes.items():
        if abs(fmean(own)) > (limit := mean_tolerance(len(own))):
            yield (
                f"{method}: the mean accuracy of {len(own)} runs has moved by {fmean(own):+.3g} "
                f"(rounding explains {limit:.3g})"
            )


def _notes(study: Finished, reference: Finished) -> Iterator[str]:
    """What was not compared, and the causes of a difference that the manifests show."""
    if more := study.runs.keys() - reference.runs.keys():
        yield f"The reference lacks {_counted(more)}."
    if columns := [column for column in study.columns if column not in reference.columns]:
        yield f"The reference lacks the columns {', '.join(columns)}."
    ours, theirs = (own.manifest.get("sources", {}) for own in (study, reference))
    if other := [name for name in theirs if ours.get(name, theirs[name]) != theirs[name]]:
        yield f"The reference read other data for {', '.join(other)}; see `disticl data`."
    for kind in ("encoders", "llms", "feature_models"):
        if models := {*study.manifest.get(kind, ())} - {*reference.manifest.get(kind, ())}:
            yield f"The reference did not use {', '.join(sorted(models))}."


def _counted(keys: Iterable[Key]) -> str:
    experiments = Counter(key[0] for key in sorted(keys))
    return ", ".join(f"{n:,} run{'s' * (n > 1)} of {name}" for name, n in experiments.items())
