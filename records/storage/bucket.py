"""A store's files in an S3 bucket. The address, keys and region come from the usual AWS_ variables."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from herdstream.records.storage.blobs import Data


class Bucket:
    def __init__(self, url: str) -> None:
        self._url = url
        with self._as_os_errors():
            self._store = S3Store.from_url(
                url, retry_config={"max_retries": 6, "retry_timeout": timedelta(seconds=30)}
            )

    @contextmanager
    def _as_os_errors(self) -> Iterator[None]:
        try:
            yield
        except AlreadyExistsError:
            raise FileExistsError from None
        except BaseError as error:
            # The rest of the message is the library's debugging dump.
            raise OSError(f"{self._url}: {str(error).partition('Debug source')[0].strip()}") from None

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
        with self._as_os_errors():
            self._store.put(path, data, mode="create", use_multipart=False)

    def replace(self, path: str, data: Data) -> None:
        with self._as_os_errors():
            self._store.put(path, data)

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
