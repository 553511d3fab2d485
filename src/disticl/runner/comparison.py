"""`disticl compare`: which of a study's figures differ from its reference by more than rounding."""

import csv
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from disticl.base.errors import DisticlError, unknown
from disticl.base.files import read_json
from disticl.icl.settings.names import METHODS
from disticl.runner.pipelines import BUNDLE

Run = dict[str, str]  # a row of metrics.csv
Key = tuple[str, ...]  # a run's values of `_KEYS`

_KEYS = ("experiment", "setting", "dataset", "llm", "method", "seed", "step")
_REFERENCES = Path("results/reference")

_PRINTED = 2e-6  # metrics.csv has six decimals
_COST = 0.001  # a near tie may swap two examples of different lengths
# When the references were rebuilt on another CPU, only the trained allocators moved, by at most 4.5
# points of accuracy, 5.9 of recall, and 13% of a cost. These limits lie a little above that.
# kNN-Per trains everything. Its averages moved by at most 2.0 points, and its bottom deciles, each
# one client's accuracy on a few dozen rows, by 8.0.
_TRAINED_SHARE = 0.05
_TRAINED_WIDER = {"recall": 0.07, "bottom_decile": 0.09}
_TRAINED_COST = 0.15
_TRAINED_MEAN = 0.01

_SHARES = {"accuracy", "recall", "macro_f1", "chrf", "bottom_decile", "withheld"}
_SHARES |= {"global_accuracy", "vote_accuracy", "validation_accuracy"}
_FIXED = {"k", "n_queries", "clients", "n_train", "n_validation", "n_test", "partition_seed"}
_FIXED |= {"order", "encoder", "precision", "epsilon"}
_TUNED = {"vote_weight", "vote_scale", "wording", "chosen", "kernel"}


@dataclass(frozen=True)
class Finished:
    folder: Path
    manifest: dict[str, Any]
    columns: list[str]  # of metrics.csv, apart from those that name a run
    runs: dict[Key, Run]


def find_study(study: str) -> Finished:
    """Read a finished study, by its name under results/, or by its folder."""
    for folder in (Path("results", study), Path(study)):
        if (folder / "metrics.csv").is_file():
            return _read(folder)
    raise DisticlError(
        f"no finished study {study!r}; give its name in results/ or its folder, after `disticl run`"
    )


def find_reference(study: Finished, given: Path | None) -> Finished:
    """Read a study's reference. `given` is its folder, a clone, or a clone's results/reference."""
    name = study.manifest["config"]["study"]
    if given and (given / "metrics.csv").is_file():
        folder = given
    else:
        places = [given / _REFERENCES, given] if given else [BUNDLE / _REFERENCES, _REFERENCES]
        known = {
            path.parent.name: path.parent
            for place in reversed(places)
            for path in sorted(place.glob("*/metrics.csv"))
        }
        if not known:
            raise DisticlError(
                f"{given or 'an installed disticl'} holds no reference results; clone disticl's "
                f"repository, and run `disticl compare {name} CLONE`"
            )
        if name not in known:
            raise DisticlError(unknown("reference", name, known))
        folder = known[name]
    if folder.samefile(study.folder):
        raise DisticlError(f"{folder} is the reference itself; name the study that you ran")
    return _read(folder)


def _read(folder: Path) -> Finished:
    manifest = read_json(folder / "manifest.json")
    text = (folder / "metrics.csv").read_text(encoding="utf-8", errors="replace")
    reader = csv.DictReader(text.splitlines(), restval="")
    runs = {tuple(run[key] for key in _KEYS if run.get(key)): run for run in reader}
    runs.pop((), None)  # a spreadsheet's empty rows
    columns = reader.fieldnames or []
    if "study" not in manifest.get("config", {}) or not {"method", "accuracy"} <= {*columns}:
        raise DisticlError(
            f"{folder}: metrics.csv or manifest.json is damaged; run the study again"
        )
    return Finished(folder, manifest, [column for column in columns if column not in _KEYS], runs)


def compare(study: Finished, reference: Finished) -> tuple[bool, list[str]]:
    """Return whether the study agrees with its reference, and the lines that say how.

    Runs and columns that only the study has are named, but are no difference.
    """
    shared = [key for key in reference.runs if key in study.runs]
    columns = [column for column in reference.columns if column in study.columns]
    faults = []
    counts = Counter[str]()
    for key in shared:
        run, expected = study.runs[key], reference.runs[key]
        for column in columns:
            if not run[column] and not expected[column]:
                continue
            gap = _gap(run[column], expected[column])
            limit = _tolerance(expected, column)
            if gap == 0:
                counts["equal"] += 1
            elif gap <= limit:
                counts["within"] += 1
            else:
                counts["beyond"] += 1
                fault = (
                    f"{' / '.join(key)}: {column} is {run[column] or 'empty'}, and "
                    f"{expected[column] or 'empty'} in the reference"
                )
                faults.append(f"{fault} (rounding explains {limit:.3g})" if limit else fault)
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
    return not faults, [*faults, *_notes(study, reference), summary, verdict]


def _number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _gap(found: str, expected: str) -> float:
    """Subtract two cells. Different words, or a number and none, are infinitely far apart."""
    first, second = _number(found), _number(expected)
    if first is None or second is None:
        return 0 if found == expected else math.inf
    return abs(first - second)


def _is_trained(run: Run) -> bool:
    if "llm" not in run:  # kNN-Per
        return True
    return run["method"] in METHODS and METHODS[run["method"]].allocator


def _tolerance(run: Run, column: str) -> float:
    """Return how far another CPU's rounding may move this figure of the reference's run."""
    if column in _FIXED:
        return 0
    size = max(abs(_number(run[column]) or 0), 1)
    if not _is_trained(run):
        # A near tie may change one answer, which counts for two classes in F1.
        one_query = (2 if column == "macro_f1" else 1) / float(run["n_queries"])
        return _PRINTED + (one_query if column in _SHARES else _COST * size)
    if column in _TUNED:
        return math.inf  # what training chose shows in the accuracy
    if column in _SHARES:
        return _PRINTED + _TRAINED_WIDER.get(column, _TRAINED_SHARE)
    return _TRAINED_COST * size


def _drifts(pairs: Iterable[tuple[Run, Run]]) -> Iterator[str]:
    """Name each trained method whose mean accuracy has moved, even if no one run is far off."""
    changes = defaultdict(list)
    for run, expected in pairs:
        found, wanted = _number(run["accuracy"]), _number(expected["accuracy"])
        if _is_trained(expected) and found is not None and wanted is not None:
            changes[run["method"]].append(found - wanted)
    for method, moves in changes.items():
        # Rounding has no direction, so it averages out.
        limit = _PRINTED + max(_TRAINED_MEAN, _TRAINED_SHARE / math.sqrt(len(moves)))
        if abs(fmean(moves)) > limit:
            yield (
                f"{method}: the mean accuracy of {len(moves)} runs has moved by "
                f"{fmean(moves):+.3g} (rounding explains {limit:.3g})"
            )


def _notes(study: Finished, reference: Finished) -> Iterator[str]:
    """Say what was not compared, and the causes of a difference that the manifests show."""
    if more := study.runs.keys() - reference.runs.keys():
        yield f"The reference lacks {_counted(more)}."
    if columns := [column for column in study.columns if column not in reference.columns]:
        yield f"The reference lacks the columns {', '.join(columns)}."
    ours, theirs = study.manifest.get("sources", {}), reference.manifest.get("sources", {})
    if other := [name for name in theirs if ours.get(name, theirs[name]) != theirs[name]]:
        yield f"The reference read other data for {', '.join(other)}; see `disticl data`."
    for kind in ("encoders", "llms", "feature_models"):
        if models := {*study.manifest.get(kind, ())} - {*reference.manifest.get(kind, ())}:
            yield f"The reference did not use {', '.join(sorted(models))}."


def _counted(keys: Iterable[Key]) -> str:
    """Count runs by experiment, as in "2 runs of main, 1 run of sweep"."""
    experiments = Counter(key[0] for key in sorted(keys))
    return ", ".join(
        f"{n:,} runs of {name}" if n > 1 else f"1 run of {name}" for name, n in experiments.items()
    )
