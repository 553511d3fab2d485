"""Convert an encoder to one ONNX file, and check the file against the original."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from disticl.base.errors import DisticlError
from disticl.base.files import fingerprint, home, whole
from disticl.model.encoder_file import NOTE, ConversionError, EncoderFile
from disticl.model.onnx_encoder import OnnxEncoder

if TYPE_CHECKING:
    from disticl.model.encoder import Encoder

# The texts on which a graph must agree with its original: short and long, in several scripts.
CHECK_TEXTS = (
    "a",
    "Where is my parcel?",
    "The INVOICE of 3 May (no. 20-417) charges us twice,\nand nobody  answers.",
    "Größere Beträge wurden zurückgebucht; ¿dónde está mi envío?",
    "我的包裹在哪里。 Где моя посылка? أين طردي 📦",
    " ".join(f"Item {number} of the order came broken." for number in range(70)),
)
_TOLERANCE = 1e-4  # of the distance between two vectors, as a share of the original's length


def convert(encoder: "Encoder") -> EncoderFile:
    """Return the encoder as an ONNX file that gives its vectors, or raise `ConversionError`.

    A file that has passed the check is kept in the user's cache, under the encoder's content.
    """
    folder = home("XDG_CACHE_HOME", ".cache") / "encoders"
    key = fingerprint(NOTE, encoder.content, encoder.query_prefix)
    for path in folder.glob(f"{key}-*.onnx"):
        with suppress(OSError):
            file = EncoderFile(path.read_bytes())
            if path.name == f"{key}-{file.sha256}.onnx":
                return file
    encoder.check()  # a broken encoder is no matter of conversion
    from disticl.torch_encoder.tracing import trace  # takes seconds to import

    file = trace(encoder.name, encoder.folder, encoder.content, encoder.plain_tokenizer())
    _require_same_vectors(encoder, file)
    # The cache only saves time.
    with suppress(OSError), whole(folder / f"{key}-{file.sha256}.onnx") as temporary:
        temporary.write_bytes(file.content)
    return file


def _require_same_vectors(original: "Encoder", file: EncoderFile) -> None:
    prefixes = original.query_prefix, original.passage_prefix
    converted = OnnxEncoder(
        file, original.name, original.revision, original.normalize, prefixes, original.whole_texts
    )
    with original.without_warnings(), converted.without_warnings():
        expected = original.embed(CHECK_TEXTS)
        try:
            found = converted.embed(CHECK_TEXTS)
        except DisticlError as error:
            raise ConversionError(f"{original.name} has no usable graph: {error}") from None
    distances = np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
    if not distances.max() <= _TOLERANCE:  # NaN is refused too
        raise ConversionError(
            f"the vectors of the graph of {original.name} are off by {distances.max():.2g}, so "
            "the encoder reads texts in a way that a graph does not"
        )
