"""The model file: a zip of `model.json` and NumPy arrays. Reading one runs no code from it."""

import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from pydantic_core import to_json

from sdm_gym.agents.saving.migrations import MIGRATIONS
from sdm_gym.files import replacing
from sdm_gym.stored import Arrays

FORMAT_VERSION = 2
File = str | os.PathLike[str] | IO[bytes]
_HEADER = "model.json"


def write(file: File, header: dict[str, Any], arrays: Arrays) -> None:
    """A path without a suffix gets `.zip`. An earlier file stays whole until the new one is."""
    if not isinstance(file, str | os.PathLike):
        return _write_zip(file, header, arrays)
    path = Path(file)
    with replacing(path if path.suffix else path.with_suffix(".zip")) as stream:
        _write_zip(stream, header, arrays)


def _write_zip(stream: IO[bytes], header: dict[str, Any], arrays: Arrays) -> None:
    header = {"format_version": FORMAT_VERSION, **header}
    text = to_json(header, indent=1, inf_nan_mode="strings", fallback=lambda array: array.tolist())
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(_HEADER, text)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def _opened(file: File) -> AbstractContextManager[IO[bytes]]:
    """A path may leave out `.zip`."""
    if not isinstance(file, str | os.PathLike):
        return nullcontext(file)
    path, zipped = Path(file), Path(f"{file}.zip")
    is_whole_name = path.suffix and path.is_file()
    return (zipped if zipped.is_file() and not is_whole_name else path).open("rb")


@contextmanager
def reading(file: File, reader: str) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """The header and the arrays. Whatever goes wrong in using them is blamed on the file."""
    with _opened(file) as stream:
        try:
            yield _read(stream)
        except Exception as error:  # zipfile, NumPy and Gymnasium each have their own kinds
            reason = f"the entry {error} is missing" if isinstance(error, KeyError) else error
            name = getattr(stream, "name", "The file")
            raise ValueError(f"{name} is not a model that {reader} can load: {reason}") from error


def _read(file: IO[bytes]) -> tuple[dict[str, Any], Arrays]:
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > 2**27 + 50 * size:
            raise ValueError("it claims to unpack to far more than a model of its size can")
        if _HEADER not in archive.namelist():
            raise ValueError(f"it has no {_HEADER}. Is it a model of another library?")
        header = json.loads(archive.read(_HEADER))
        if (version := header["format_version"]) not in (*MIGRATIONS, FORMAT_VERSION):
            raise ValueError(
                f"it has format version {version!r}, and this sdm-gym reads "
                f"versions up to {FORMAT_VERSION}. For a newer file, upgrade sdm-gym."
            )
        arrays = {
            member.filename.removesuffix(".npy"): _read_array(archive, member)
            for member in members
            if member.filename.endswith(".npy")
        }
    for older in range(version, FORMAT_VERSION):
        MIGRATIONS[older](header, arrays)
    return header, arrays


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray[Any, Any]:
    with archive.open(member) as stream:
        npy.read_magic(stream)
        shape, _, dtype = npy.read_array_header_1_0(stream)
        if dtype.hasobject:
            raise ValueError(f"{member.filename} holds pickled objects, which are never loaded")
        if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} does not hold the shape {shape} that it claims")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
