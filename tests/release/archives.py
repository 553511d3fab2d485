"""The files that each release wrote. v1 is b4a809a, and v2 is 5025d63."""

import json
import os
import tarfile
from pathlib import Path

HERE = Path(__file__).parent
# A ridge model names a model's folder by its full path. In the archive, this stands for its start.
PLACEHOLDER = "<folder>"


def recorded(release, name):
    return json.loads((HERE / release / f"{name}.json").read_text())


def unpack_models(folder):
    """The two tiny random models that both releases used: `encoder` and `llm`."""
    with tarfile.open(HERE / "v1/stored.tar.xz") as archive:
        members = [one for one in archive if one.name.split("/")[0] in ("encoder", "llm")]
        archive.extractall(folder, members, filter="data")
    return folder


def unpack(release, folder):
    with tarfile.open(HERE / release / "stored.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    if release != "v1":
        unpack_models(folder)
        move_models(folder, PLACEHOLDER, str(folder.resolve()))
    return folder


def move_models(folder, old, new):
    """Replace a path in the ridge models' headers, and leave every other byte."""
    for path in folder.glob("models/*.safetensors"):
        content = path.read_bytes()
        end = 8 + int.from_bytes(content[:8], "little")
        header = content[8:end].rstrip().replace(os.fsencode(old), os.fsencode(new))
        header += b" " * (-len(header) % 8)
        path.write_bytes(len(header).to_bytes(8, "little") + header + content[end:])
