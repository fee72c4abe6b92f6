"""A store's files in an S3 bucket. The address, keys and region come from the usual AWS_ variables."""

import io
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, Literal

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from herdstream.records.storage.blobs import Data

SILENCE_S = 30.0
# By default obstore gives a whole request 30 s, in which a slow line never moves a large file.
TRANSFER_S = 1800.0
LARGE_BYTES = 2**18
CONFLICT_WAITS_S = (0.05, 0.2, 0.5, 1.0, 2.0, 4.0)
# Given any client option, obstore no longer reads these from their AWS_ variables.
_CLIENT_OPTIONS = (
    "allow_http",
    "allow_invalid_certificates",
    "connect_timeout",
    "proxy_ca_certificate",
    "proxy_excludes",
    "proxy_url",
    "timeout",
)


class Bucket:
    def __init__(self, url: str) -> None:
        self._url = url
        self._store = self._connect(SILENCE_S)
        # A server is silent for as long as an upload lasts.
        self._uploads = self._connect(TRANSFER_S)

    def _connect(self, silence_s: float) -> S3Store:
        options: Any = {"timeout": f"{TRANSFER_S}s", "read_timeout": f"{silence_s}s"} | {
            name: value for name in _CLIENT_OPTIONS if (value := os.environ.get(f"AWS_{name.upper()}"))
        }
        with self._as_os_errors():
            return S3Store.from_url(
                self._url,
                retry_config={"max_retries": 6, "retry_timeout": timedelta(seconds=SILENCE_S)},
                client_options=options,
            )

    @contextmanager
    def _as_os_errors(self) -> Iterator[None]:
        try:
            yield
        except AlreadyExistsError:
            raise FileExistsError from None
        except (BaseError, FileNotFoundError) as error:
            # The rest of the message is the library's debugging dump.
            cause = str(error).partition("Debug source")[0].strip()
            if "NoSuchBucket" in cause:
                raise OSError(f"{self._url}: there is no such bucket, and herdstream makes none") from None
            kind = FileNotFoundError if isinstance(error, FileNotFoundError) else OSError
            raise kind(f"{self._url}: {cause}") from None

    def read(self, path: str) -> bytes:
        with self._as_os_errors():
            return bytes(self._store.get(path).bytes())

    def read_range(self, path: str, start: int, length: int) -> bytes:
        with self._as_os_errors():
            return bytes(self._store.get_range(path, start=start, length=length))

    def open(self, path: str) -> io.RawIOBase:
        with self._as_os_errors():
            return _Ranges(self, path, self._store.head(path)["size"])

    def exists(self, path: str) -> bool:
        with self._as_os_errors(), suppress(FileNotFoundError):
            self._store.head(path)
            return True
        return False

    def create(self, path: str, data: Data) -> None:
        """Amazon answers 409 while a rival write is under way, which may yet fail. To obstore that is a loss."""
        for wait_s in CONFLICT_WAITS_S:
            try:
                return self._put(path, data, "create")
            except FileExistsError:
                if self.exists(path):
                    raise
            time.sleep(wait_s)
        raise OSError(f"{self._url}: writes to {path} keep conflicting")

    def replace(self, path: str, data: Data) -> None:
        self._put(path, data, "overwrite")

    def _put(self, path: str, data: Data, mode: Literal["create", "overwrite"]) -> None:
        """In one part, since the parts of an upload that was cut off are billed for ever."""
        with self._as_os_errors():
            store = self._uploads if len(data) > LARGE_BYTES else self._store
            store.put(path, data, mode=mode, use_multipart=False)

    def delete(self, path: str) -> None:
        with self._as_os_errors(), suppress(FileNotFoundError):
            self._store.delete(path)

    def modified_s(self, folder: str) -> dict[str, float]:
        with self._as_os_errors():
            return {
                each["path"]: each["last_modified"].timestamp()
                for page in self._store.list(folder)
                for each in page
            }


class _Ranges(io.RawIOBase):
    """An object as a file. Each read is one request for just those bytes."""

    def __init__(self, bucket: Bucket, path: str, size: int) -> None:
        self._bucket, self._path, self._size = bucket, path, size
        self._at = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        length = min(self._size if size < 0 else size, self._size - self._at)
        data = self._bucket.read_range(self._path, self._at, length) if length > 0 else b""
        self._at += len(data)
        return data
