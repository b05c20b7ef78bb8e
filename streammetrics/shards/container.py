"""The shard file: a JSON header and named flat arrays, in a zip laid out as an `.npz`."""

import encodings.cp437  # noqa: F401 (a fork during zipfile's own, late import would hang the child)
import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from tokenize import TokenError
from typing import IO

import numpy as np

from streammetrics.runtime.aliases import Array, Json
from streammetrics.runtime.limits import MAX_FILE_BYTES

FORMAT = "streammetrics"
FORMAT_VERSION = 3

Arrays = dict[str, Array]

_MOST_MEMBERS = 16
_NPY_HEADER_BYTES = 128  # Of any flat array of numbers.
# A file may unpack to this much, or to this many times its size, whichever is more.
_SMALL_BYTES = 1 << 24
_MOST_INFLATION = 32
# What zipfile, zlib, json and NumPy's header parser raise on bytes that are not theirs.
_PARSE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
)


def _allowance(file_bytes: int) -> int:
    return min(max(_SMALL_BYTES, _MOST_INFLATION * file_bytes), MAX_FILE_BYTES)


def pack(header: Json, arrays: Arrays) -> bytes:
    text = json.dumps({"format": FORMAT, "version": FORMAT_VERSION, **header}, allow_nan=False)
    members = {}
    for name, array in {"header": np.frombuffer(text.encode(), np.uint8), **arrays}.items():
        member = io.BytesIO()
        np.save(member, array, allow_pickle=False)
        members[f"{name}.npy"] = member.getvalue()
    unpacked = sum(map(len, members.values()))
    if unpacked > MAX_FILE_BYTES:
        raise ValueError(f"this state takes {unpacked:,} bytes; a shard holds {MAX_FILE_BYTES:,}")
    data = _zip(members, zipfile.ZIP_DEFLATED)
    # What compresses as well as a bomb does would be refused as one.
    return data if unpacked <= _allowance(len(data)) else _zip(members, zipfile.ZIP_STORED)


def _zip(members: dict[str, bytes], method: int) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method, compresslevel=1)
    return buffer.getvalue()


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Turn whatever is wrong with a shard's content into a ValueError that names the source."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"cannot load {source}: {error}") from error
    except _PARSE_ERRORS as error:
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(
            f"cannot load {source}: it is damaged or not a streammetrics shard ({cause})"
        ) from error


def unpack(file: IO[bytes], header_only: bool = False) -> tuple[Json, Arrays]:
    """Return the header and arrays of any known version. Call it within `reading`."""
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if "header.npy" not in archive.namelist() or len(members) > _MOST_MEMBERS:
            raise ValueError("it is not a streammetrics shard")
        unpacked = sum(member.file_size for member in members)
        if unpacked > _allowance(size):
            raise ValueError(
                f"it is oversized: {size:,} bytes that unpack to {unpacked:,}, "
                f"over the limit of {_allowance(size):,}"
            )
        header = json.loads(_read_array(archive, archive.getinfo("header.npy")).tobytes())
        if header.get("format") != FORMAT:
            raise ValueError("it is not a streammetrics shard")
        if header["version"] not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"it has format version {header['version']!r}, and this release reads up to "
                f"version {FORMAT_VERSION}. Upgrade streammetrics to open newer files"
            )
        return header, {
            member.filename.removesuffix(".npy"): _read_array(archive, member)
            for member in members
            if member.filename != "header.npy" and not header_only
        }


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    """Unlike `np.load`, never allocate what a size field claims."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"it is damaged: {member.filename!r} has an unknown compression")
    with archive.open(member) as packed:
        data = packed.read(member.file_size + 1)  # Reaching the end checks the CRC.
    shape, dtype, start = _described(data[:_NPY_HEADER_BYTES])
    body = len(data) - start
    if dtype.kind not in "iuf" or len(shape) != 1 or shape[0] * dtype.itemsize != body:
        raise ValueError(f"it is damaged: {member.filename!r} does not hold what it declares")
    return np.frombuffer(data, dtype, offset=start)


@lru_cache(maxsize=4096)
def _described(head: bytes) -> tuple[tuple[int, ...], "np.dtype[np.generic]", int]:
    """Parsing takes longer than reading a small array, and the same headers keep coming."""
    stream = io.BytesIO(head)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    return shape, dtype, stream.tell()
