"""Paths, text as editors save it, and writing that is all or nothing."""

import gzip
import math
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_bytes

from polyproj.core.errors import InputError, InputTypeError
from polyproj.files.sizes import TEXT_COST, most_items, require_within_limit

PathLike = str | os.PathLike[str]


def as_path(path: object) -> Path:
    """Return a user's path, with ``~`` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"path must be a string or a Path, not {type(path).__name__}")
    return Path(os.path.expanduser(os.fsdecode(path)))


def at_line(number: int, message: str) -> InputError:
    """Return the error for a line of a file, counted from 1."""
    return InputError(f"line {number}: {message}")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before the message of an error about its contents."""
    try:
        yield
    except InputError as error:
        error.args = (f"{path}: {error.args[0]}",)
        raise


def is_gzipped(path: Path) -> bool:
    """Return whether a file's name says that it is compressed."""
    return path.suffix.lower() == ".gz"


def read_lines(path: Path) -> list[str]:
    """Return the lines of a text file, whatever its encoding and line ends."""
    matches = from_bytes(
        _expanded(path) if is_gzipped(path) else path.read_bytes(),
        cp_isolation=["utf_8", "utf_16", "latin_1"],
        # A model is not prose: scored as such, UTF-8 names like µ can lose to Latin-1. With one
        # byte scored, the first encoding that decodes the whole file is taken.
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    return _lines(str(matches.best() or ""))


def _lines(text: str) -> list[str]:
    if "\0" in text:
        raise InputError(
            "this is not a text file: open a file from save with load, "
            "and end the name of a gzip file in .gz"
        )
    # DOS ends a file with Ctrl-Z, and text from a web page has no-break spaces.
    return re.split(r"\r\n?|\n", text.removesuffix("\x1a").replace("\xa0", " "))


def _expanded(path: Path) -> bytes:
    file_size = path.stat().st_size
    try:
        with gzip.open(path) as stream:
            # Seeking measures the contents without keeping them, and stops at their end.
            size = stream.seek(most_items(file_size, TEXT_COST) + 1)
            require_within_limit("the expanded text", size, file_size, TEXT_COST)
            stream.rewind()
            return stream.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            f"the gzip data is damaged or truncated ({error}): "
            "if the file is already unpacked, take .gz off its name"
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is whole and on the disk."""
    target = Path(os.path.realpath(path))  # A link keeps pointing at the new contents.
    draft = target.with_name(f".polyproj-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if draft.exists():
            draft.unlink()
