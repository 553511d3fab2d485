"""Where the Snakefile, the studies, the profiles and the example data lie."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]

LIBRARY = _PACKAGE.parent
# A wheel carries them inside the package; a checkout has them at its top.
BUNDLE = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else LIBRARY.parent
