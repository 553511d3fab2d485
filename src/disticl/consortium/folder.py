"""The shared folder: a directory, or whatever fsspec reaches. It holds files and no folders."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fsspec.core import split_protocol, url_to_fs
from fsspec.implementations.local import LocalFileSystem

from disticl.errors import DisticlError, first_line
from disticl.files import whole

# Plain storage. Other file systems of fsspec cache to disk, unpack archives or run programs, so
# only a site's own --folder may name them.
_STORAGE = {"file", "s3", "s3a", "sftp", "ssh", "gs", "gcs", "az", "abfs", "abfss", "smb", "ftp"}
_EXTRAS = {"s3": "s3", "s3a": "s3", "sftp": "sftp", "ssh": "sftp"}


def is_plain_storage(address: str) -> bool:
    return "::" not in address and (split_protocol(address)[0] or "file") in _STORAGE


def without_credentials(address: str) -> str:
    """As an invitation names the folder: without a password, and from any working directory."""
    if "://" not in address:
        return str(Path(address).expanduser().absolute())
    return re.sub(r"(://[^/:@]*):[^/]*@", r"\1@", address)


class Folder:
    def __init__(self, address: str) -> None:
        self.address = without_credentials(address)
        with self._errors():
            self._files, root = url_to_fs(address)
        self._root, self._local = root.rstrip("/"), isinstance(self._files, LocalFileSystem)

    def create(self) -> None:
        with self._errors():
            self._files.makedirs(self._root, exist_ok=True)

    def exists(self) -> bool:
        with self._errors():
            return bool(self._files.exists(self._root))

    def size(self, name: str) -> int | None:
        """None if the file is not there."""
        with self._errors():
            try:
                self._files.invalidate_cache()
                return int(self._files.size(f"{self._root}/{name}"))
            except FileNotFoundError:
                return None

    def read(self, name: str, most: int) -> bytes:
        """Its first bytes."""
        with self._errors():
            return bytes(self._files.cat_file(f"{self._root}/{name}", 0, most))

    def write(self, name: str, content: bytes) -> None:
        path = f"{self._root}/{name}"
        with self._errors():
            if self._local:  # renaming replaces a link, where writing would follow it
                with whole(Path(path)) as temporary:
                    temporary.write_bytes(content)
            else:
                self._files.pipe_file(path, content)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            extra = _EXTRAS.get(split_protocol(self.address)[0])
            remedy = f"install disticl with its extra [{extra}]" if extra else first_line(error)
            raise DisticlError(f"cannot use the folder {self.address}: {remedy}") from None
        except Exception as error:  # each storage's client has kinds of its own
            raise DisticlError(
                f"cannot use the folder {self.address}: {first_line(error)}"
            ) from None
