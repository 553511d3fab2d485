"""Compare what today's code gives with what a release gave."""

import base64
from pathlib import Path

import numpy as np
import pytest

_ENCODED = {"queries": "<f4", "sums": "<f8", "products": "<f8"}


def assert_alike(ours, theirs, tolerance=1e-4, where=""):
    """Equal but for rounding, and for new keys, which an older reader ignores."""
    key = where.rpartition("/")[2]
    if key == "axes":  # their signs are arbitrary
        return
    if isinstance(theirs, dict):
        assert ours.keys() >= theirs.keys(), where
        for name, value in theirs.items():
            assert_alike(ours[name], value, tolerance, f"{where}/{name}")
    elif isinstance(theirs, list):
        assert len(ours) == len(theirs), where
        for number, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_alike(*pair, tolerance, f"{where}/{number}")
    elif key in _ENCODED and theirs:
        both = (np.frombuffer(base64.b64decode(text), _ENCODED[key]) for text in (ours, theirs))
        np.testing.assert_allclose(*both, rtol=tolerance, atol=tolerance, err_msg=where)
    else:
        rounded = isinstance(theirs, float)
        assert ours == (pytest.approx(theirs, abs=tolerance) if rounded else theirs), where


def dates(*folders):
    """When each file was written. Work that is repeated adds a file, or writes one again."""
    found = [path for folder in folders for path in Path(folder).rglob("*")]
    return {path: path.stat().st_mtime_ns for path in found if path.is_file()}
