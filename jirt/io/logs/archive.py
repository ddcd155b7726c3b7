"""ZIP archives whose members may be in Zstandard, which `zipfile` reads only from Python 3.14."""

import io
import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from jirt.io.json_stream import JsonStream
from jirt.io.streams import damaged
from jirt.support.errors import DataError, located
from jirt.support.limits import check_bytes

_ZSTANDARD = 93
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field


class Archive:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._zip = file, zipfile.ZipFile(file)
        # Of members with one name, the last stands.
        self.members = {info.filename: info for info in self._zip.infolist()}

    @contextmanager
    def json(self, name: str) -> Iterator[JsonStream]:
        info = self.members[name]
        with located(name):
            check_bytes(info.file_size, "this member")
            with self._open(info) as source:
                yield JsonStream(source)
                source.read(1)  # Reaching the end checks the checksum.

    def _open(self, info: zipfile.ZipInfo) -> Any:
        if info.compress_type != _ZSTANDARD:
            return self._zip.open(info)
        self._file.seek(info.header_offset)
        lengths = _LOCAL_HEADER.unpack(self._file.read(_LOCAL_HEADER.size))
        self._file.seek(sum(lengths), io.SEEK_CUR)
        return _ZstandardMember(self._file, info)


class _Limited:
    """The next so many bytes of a file."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._left = file, size

    def read(self, size: int) -> bytes:
        block = self._file.read(min(size, self._left))
        self._left -= len(block)
        return block


class _ZstandardMember(io.RawIOBase):
    def __init__(self, file: IO[bytes], info: zipfile.ZipInfo) -> None:
        import zstandard

        compressed: Any = _Limited(file, info.compress_size)
        self._frames = zstandard.ZstdDecompressor().stream_reader(
            compressed, read_across_frames=True
        )
        self._left, self._checksum, self._expected = info.file_size, 0, info.CRC

    def read(self, size: int = -1) -> bytes:
        block = self._frames.read(min(size, self._left))
        self._left -= len(block)
        self._checksum = zlib.crc32(block, self._checksum)
        if (not self._left or not block) and self._checksum != self._expected:
            raise zipfile.BadZipFile("a member does not match its checksum")
        return block


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    import zstandard

    faults = zipfile.BadZipFile, zstandard.ZstdError, struct.error, lzma.LZMAError
    with path.open("rb") as file:
        try:
            yield Archive(file)
        except DataError:
            raise
        # The last three are for an unknown method, a password, and a bad name or offset.
        except (*faults, OSError, NotImplementedError, RuntimeError, ValueError) as error:
            raise damaged("ZIP", error) from None
