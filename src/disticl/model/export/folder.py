"""Write an export's folder, which appears only when it is whole and has been checked."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from tokenizers import Tokenizer

from disticl.base.access import Readers, copy_permissions, permit
from disticl.base.errors import DisticlError, first_line
from disticl.model.conversion import CHECK_TEXTS, convert
from disticl.model.encoder_file import MOST_BYTES, ConversionError, EncoderFile
from disticl.model.export.readme import TITLE, readme
from disticl.model.features import Featuriser, most_tokens, text_tokenizer
from disticl.model.model_file import ModelClassifier, TextModel
from disticl.model.onnx_encoder import open_session
from disticl.model.windows import UNLIKE_TEXTS, Window

_FILES = {"model.onnx", "tokenizer.json", "labels.json", "README.md"}
_SCRATCH = ".export-"  # begins the name of the folder in which an export is made

_TOLERANCE = 1e-3
# The texts on which an export must answer as its model does.
_TEXTS = (
    *CHECK_TEXTS,
    " ".join(f"Line {number}: error {number**2} at the login." for number in range(260)),
)
# The longest text has only one beside it, since an encoder may read all of it.
_BATCHES = ([0, 1, 2, 3, 4, 5], [6, 1], [0], [4])


def check_exportable(model: TextModel, folder: Path) -> None:
    """Refuse at once a model that has no graph, or a folder that must not be replaced."""
    if name := model.features.feature_model:
        raise DisticlError(
            f"cannot export a model with a feature model, since {name} needs a tokenizer and a "
            "graph of its own; answer with `disticl ask`, or fit the model without one"
        )
    _check_replaceable(folder)


def _check_replaceable(folder: Path) -> None:
    if folder.resolve() == Path.cwd():
        raise DisticlError("--out is the current folder, which would be replaced; name a new one")
    if folder.exists() and not (folder.is_dir() and _is_empty_or_export(folder)):
        raise DisticlError(f"{folder} exists and is not just an export; choose another --out")
    if not os.access(folder.resolve().parent, os.W_OK):
        raise DisticlError(f"cannot write {folder}; check that its folder exists and is writable")


def _is_empty_or_export(folder: Path) -> bool:
    paths = list(folder.iterdir())
    return not paths or (
        {path.name for path in paths} == _FILES
        and all(path.is_file() for path in paths)
        and (folder / "README.md").read_bytes().startswith(TITLE.encode())
    )


def write_export(model: TextModel, featuriser: Featuriser, source: Path, folder: Path) -> float:
    """Export the model that was read from the file `source`, and check the export's answers.

    Returns the largest difference from the model in any probability.
    """
    from disticl.model.export.model_graph import model_graph  # a refusal need not wait for onnx

    original = ModelClassifier(model, featuriser)
    encoder = _encoder_file(model, featuriser)
    tokenizer = text_tokenizer(featuriser.encoder)
    facts = encoder.facts
    tokenizer.enable_truncation(max(most_tokens(model.features.whole_texts), facts.length))
    window = Window.around(facts.length, [tokenizer.encode(text).ids for text in UNLIKE_TEXTS])
    tokenizer.enable_padding(pad_id=facts.padding, pad_token=tokenizer.id_to_token(facts.padding))
    graph = model_graph(model, encoder, window).SerializeToString()
    difference = _largest_difference(graph, tokenizer, original)

    target = folder.resolve()
    with _scratch_folder(target.parent) as scratch:
        draft = scratch / "new"
        draft.mkdir()
        (draft / "model.onnx").write_bytes(graph)
        (draft / "tokenizer.json").write_text(tokenizer.to_str(), encoding="utf-8")
        (draft / "labels.json").write_text(json.dumps(list(model.labels)) + "\n", "ascii")
        (draft / "README.md").write_text(readme(model, source), encoding="utf-8", newline="\n")
        if model.own:
            permit(draft, Readers.OWNER)
        _check_replaceable(folder)  # again, since that took a while
        if target.exists():
            copy_permissions(target.stat(), draft)
            target.rename(scratch / "old")
        draft.rename(target)
    return difference


def _refusal(reason: str) -> DisticlError:
    return DisticlError(
        f"cannot export this model: {reason}; answer with `disticl ask`, or fit the model on "
        "another encoder"
    )


def _encoder_file(model: TextModel, featuriser: Featuriser) -> EncoderFile:
    """Return the encoder that the model holds, or convert the one that it names."""
    try:
        file = model.encoder_file or convert(featuriser.pinned.open_encoder())
    except ConversionError as error:
        raise _refusal(str(error)) from None
    model_bytes = model.ridge.weights.nbytes
    if model.own:
        model_bytes += sum(array.nbytes for array in model.own.arrays().values())
    if len(file.content) + model_bytes > MOST_BYTES:
        raise _refusal("with its encoder it is above the 2 GiB that an ONNX file holds")
    return file


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield an empty folder that only its owner can read, and delete it afterwards.

    While it is in use it holds a lock. One without a lock was left by a killed export, and goes.
    """
    for left in parent.glob(f"{_SCRATCH}*"):
        if left.is_dir() and {path.name for path in left.glob("*")} <= {"new", "old", "lock"}:
            with suppress(Timeout, OSError):  # another export is running, or is another user's
                with FileLock(left / "lock", blocking=False):
                    pass  # Windows deletes no file that is open
                shutil.rmtree(left)
    with (
        tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=parent) as scratch,
        FileLock(Path(scratch, "lock")),
    ):
        yield Path(scratch)


def _largest_difference(graph: bytes, tokenizer: Tokenizer, original: ModelClassifier) -> float:
    """Return how far a graph's probabilities are from the model's, or refuse if too far."""
    with original.featuriser.encoder.without_warnings():
        expected = original.predict_proba(np.array(_TEXTS, object))
    found = []
    try:
        session = open_session(graph)
        for numbers in _BATCHES:
            batch = tokenizer.encode_batch([_TEXTS[number] for number in numbers])
            ids = [text.ids for text in batch]
            mask = [text.attention_mask for text in batch]
            found += session.run(None, {"input_ids": ids, "attention_mask": mask})
    except Exception as error:  # onnxruntime's have no narrower class in common
        raise _refusal(f"onnxruntime cannot run its graph ({first_line(error)})") from None
    difference = float(abs(np.vstack(found) - expected[np.concatenate(_BATCHES)]).max())
    if not difference <= _TOLERANCE:  # NaN is refused too
        raise _refusal(f"the graph's probabilities are off by {difference:.2g}")
    return difference
