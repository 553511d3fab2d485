"""Find models on the Hugging Face hub or in a folder, and say clearly when that fails."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import GatedRepoError

from disticl.errors import DisticlError, first_line


@contextmanager
def model_errors(name: str) -> Iterator[None]:
    try:
        yield
    except GatedRepoError:
        raise DisticlError(
            f"model {name!r} is gated: accept its terms on huggingface.co, then `hf auth login`"
        ) from None
    except (OSError, ValueError) as error:
        raise DisticlError(
            f"cannot load model {name!r}; check the name and the network, or name a folder that "
            f"holds the model ({first_line(error)})"
        ) from None


def model_revision(name: str, revision: str | None = None) -> str:
    """The commit that a hub model resolves to, or a hash of a folder's content."""
    if Path(name).is_dir():
        digest = hashlib.sha256()
        for path in sorted(Path(name).iterdir()):
            if path.is_file():
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:40]
    with model_errors(name):
        # The hub's cache keeps each file in a folder named after its commit.
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
