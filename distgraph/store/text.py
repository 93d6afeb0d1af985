"""Turns a CSV file's bytes into the plain UTF-8 lines that DuckDB's strict reader takes."""

import bz2
import fcntl
import gzip
import io
import lzma
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any

MAX_LINE_BYTES = 8_000_000

# Hears the rows read so far, and their share of the file.
type Report = Callable[[int, float], None]

_DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BLOCK_CHARACTERS = 1 << 20
_ONLY_SPACES = re.compile(r"\n[^\S\n]+(?=\n|\Z)")
_PADDING = re.compile(r"^ +| +$|(?<= ) +", re.MULTILINE)


def decoded(raw: IO[bytes], name: str, encoding: str, errors: str = "strict") -> IO[str]:
    """Decompress as the name says, and read any line ending as a newline."""
    decompress = _DECOMPRESSORS.get(PurePosixPath(name).suffix.lower())
    return io.TextIOWrapper(decompress(raw) if decompress else raw, encoding, errors)


def line_blocks(text: IO[str]) -> Iterator[str]:
    """Yield whole lines, many at a time, with nothing left on those that held only spaces."""
    block = text.read(_BLOCK_CHARACTERS).lstrip("\ufeff")
    while block:
        yield _ONLY_SPACES.sub("\n", f"\n{block}{text.readline(MAX_LINE_BYTES)}")[1:]
        block = text.read(_BLOCK_CHARACTERS)


def without_padding(lines: str) -> str:
    """Leave one space between the values of columns that were aligned with several."""
    return _PADDING.sub("", lines)


def file_blocks(path: Path, encoding: str, report: Report) -> Iterator[str]:
    with path.open("rb") as raw:
        # Bytes of another encoding are passed on, since DuckDB can name their row.
        text = decoded(raw, path.name, encoding, "surrogateescape")
        lines, size = 0, path.stat().st_size
        for block in line_blocks(text):
            yield block
            lines += block.count("\n")
            report(lines, raw.tell() / size)


@contextmanager
def piped(text: Iterable[str]) -> Iterator[Path]:
    """Yield a pipe that gives the text once, so that no second copy of it is on disk."""
    reader, writer = os.pipe()
    with suppress(PermissionError):  # over the user's allowance
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _BLOCK_CHARACTERS)
    with ThreadPoolExecutor(1) as thread:
        feeding = thread.submit(_feed, text, writer)
        try:
            yield Path(f"/dev/fd/{reader}")
        finally:
            os.close(reader)
            # A damaged file looks to DuckDB like one that ends early, so this error comes first.
            feeding.result()


def _feed(text: Iterable[str], writer: int) -> None:
    with suppress(BrokenPipeError), os.fdopen(writer, "wb") as pipe:
        pipe.writelines(block.encode(errors="surrogateescape") for block in text)
