"""The file: an uncompressed zip of `manifest.json` and NumPy `.npy` arrays."""

import json
import math
import os
import secrets
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.lib import format as npy

from quantrecal.checks import Array

File: TypeAlias = str | os.PathLike[str] | IO[bytes]

FORMAT, VERSION = "quantrecal", 3
_MANIFEST = "manifest.json"


def write(file: File, content: Any, arrays: list[Array]) -> None:
    manifest = {"format": FORMAT, "version": VERSION, "content": content}
    with _replacing(file) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def read(stream: IO[bytes]) -> tuple[Any, list[Array]]:
    """The manifest's content and the arrays. Nothing larger than the file is allocated."""
    size = stream.seek(0, os.SEEK_END)
    with zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        if _MANIFEST not in archive.namelist():
            raise ValueError("it was not written by quantrecal")
        if sum(max(member.file_size, member.compress_size) for member in members) > size:
            raise ValueError("it claims to hold more than its own size")
        manifest = json.loads(archive.read(_MANIFEST))
        if manifest["format"] != FORMAT:
            raise ValueError("it was not written by quantrecal")
        if manifest["version"] > VERSION:
            raise ValueError(
                f"it has format version {manifest['version']}, which is newer than this "
                f"release's {VERSION}. Upgrade quantrecal"
            )
        names = (f"{number}.npy" for number in range(len(members) - 1))
        return manifest["content"], [_read_array(archive, name) for name in names]


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        npy.read_magic(member)
        shape, fortran, dtype = npy.read_array_header_1_0(member)
        held = archive.getinfo(name).file_size - member.tell()
        if dtype.hasobject or math.prod(shape) * dtype.itemsize != held:
            raise ValueError(f"its array {name} claims {shape} of {dtype} but holds {held} bytes")
        values = np.frombuffer(bytearray(member.read()), dtype)
    return values.reshape(shape, order="F" if fortran else "C")


@contextmanager
def _replacing(file: File) -> Iterator[IO[bytes]]:
    """A stream whose bytes replace a path's all at once, and only when they are on disk."""
    if not isinstance(file, str | os.PathLike):
        yield file
        return
    path = Path(file).resolve()
    # A missing folder is then reported under its own name, and not the draft's.
    draft = path.parent.resolve(strict=True) / f".{path.name}.{secrets.token_hex(4)}.partial"
    try:
        with draft.open("xb") as stream:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
