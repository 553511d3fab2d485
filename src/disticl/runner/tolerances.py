"""How far another CPU's rounding may move a figure of metrics.csv.

When the references were rebuilt on another CPU, only the trained allocators moved, by at most 4.5
points of accuracy, 5.9 of recall, and 13% of a cost. The limits lie a little above that. kNN-Per
trains everything, and gets the same limits without having been measured.
"""

import math
from collections.abc import Mapping

from disticl.icl.settings.names import METHODS

_PRINTED = 2e-6  # metrics.csv has six decimals
_TRAINED_SHARE, _TRAINED_RECALL, _TRAINED_COST, _TRAINED_MEAN = 0.05, 0.07, 0.15, 0.01
_COST = 0.001  # a near tie may swap two examples of different lengths

_SHARES = {"accuracy", "recall", "macro_f1", "chrf", "bottom_decile", "withheld"}
_SHARES |= {"global_accuracy", "vote_accuracy", "validation_accuracy"}
_FIXED = {"k", "n_queries", "clients", "n_train", "n_validation", "n_test", "partition_seed"}
_FIXED |= {"order", "encoder", "precision"}
_TUNED = {"vote_weight", "vote_scale", "wording", "chosen", "kernel"}


def is_trained(run: Mapping[str, str]) -> bool:
    if "llm" not in run:  # kNN-Per
        return True
    return run["method"] in METHODS and METHODS[run["method"]].allocator


def tolerance(run: Mapping[str, str], column: str, value: float) -> float:
    """For the reference's `value` in that run. What training chose shows in the accuracy."""
    if column in _FIXED:
        return 0
    if not is_trained(run):
        # A near tie may change one answer, which counts for two classes in F1.
        one_query = (2 if column == "macro_f1" else 1) / float(run["n_queries"])
        return _PRINTED + (one_query if column in _SHARES else _COST * max(abs(value), 1))
    if column in _TUNED:
        return math.inf
    if column in _SHARES:
        return _PRINTED + (_TRAINED_RECALL if column == "recall" else _TRAINED_SHARE)
    return _TRAINED_COST * max(abs(value), 1)


def mean_tolerance(runs: int) -> float:
    """For a trained method's mean accuracy. Rounding has no direction, so it averages out."""
    return _PRINTED + max(_TRAINED_MEAN, _TRAINED_SHARE / math.sqrt(runs))
