"""Finds the files that `data.path` means, and tells whether they are those of an earlier ingest."""

import errno
import hashlib
import io
import lzma
import re
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from distgraph.errors import DistgraphError
from distgraph.store.location import Location
from distgraph.store.manifest import GENERATIONS, MANIFEST, InputRecord
from distgraph.store.text import decoded

_MOST_BLANK_BYTES = 300  # gzip also keeps the file's name


def find_files(url: str, store: Location, option: str = "data.path") -> list[Location]:
    """List the input by name, with numbers in order, since that order breaks ties in time."""
    given = Location.of(url)
    fs = given.fs
    with given.explaining_failure("list it"):
        if fs.isfile(given.path):
            return [given]
        matches = [given.path] if fs.isdir(given.path) else fs.glob(given.path)
        fixed_part = re.sub(r"[^/]*[*?[].*", "", given.path)
        own_files = () if f"{fixed_part}/".startswith((store / "").path) else ((store / "").path,)
        paths = {
            path
            for match in matches
            for path in fs.find(match)
            # Hidden files, markers like _SUCCESS, and a store that sits among its input.
            if not re.search(r"(^|/)[._]", path.removeprefix(fixed_part))
            and not path.startswith(own_files)
        }
    if not paths:
        raise DistgraphError(f"{given}: no file found. Check {option}.")
    if (given / MANIFEST).path in paths and fs.exists((given / GENERATIONS).path):
        remedy = " To train on it, set store in place of data.path." * (option == "data.path")
        raise DistgraphError(f"{given} is a store, and {option} takes input files.{remedy}")
    return [Location(fs, path) for path in sorted(paths, key=lambda p: (natural_order(p), p))]


def is_blank_csv(file: Location, size: int | None) -> bool:
    """That is a quiet day, but an empty Parquet file or a cut archive is a write that failed."""
    if size is None or size > _MOST_BLANK_BYTES or file.path.endswith(".parquet"):
        return False
    with file.explaining_failure("read it"):
        content = file.fs.cat_file(file.path)
    try:
        text = decoded(io.BytesIO(content), file.path, "utf-8-sig").read(_MOST_BLANK_BYTES)
    except OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError:
        return not content  # or else its reader will say what is wrong
    return len(text) < _MOST_BLANK_BYTES and not text.strip()


def natural_order(text: str) -> str:
    """A key under which 2 comes before 10, and equals 02."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)


@contextmanager
def local_copy(file: Location, scratch: Path) -> Iterator[Path]:
    """Fetch a remote file once: it is read several times, and DuckDB never sees a URL."""
    if file.is_local:
        yield Path(file.path)
        return
    copy = scratch / f"fetched{PurePosixPath(str(file)).suffix}"
    try:
        file.fs.get_file(file.path, str(copy))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise DistgraphError(f"{scratch}: no room for a copy of {file}. Free some space.") from None
    yield copy
    copy.unlink()


def record(file: Location, copy: Path) -> InputRecord:
    return InputRecord(
        name=str(file),
        size=copy.stat().st_size,
        stamp=stamp_of(file),
        sha256=sha256_of(Location.of(copy)),
    )


def first_change(
    files: list[Location], records: list[InputRecord], option: str = "data.path"
) -> str | None:
    """Say how the input differs from the recorded one. A moved or touched file is the same."""
    if len(files) != len(records):
        return f"it was made from {len(records)} file(s), and {option} has {len(files)}"
    for file, before in zip(files, records, strict=True):
        with file.explaining_failure("read it"):
            if stamp_of(file) == before.stamp:
                continue
            if file.fs.size(file.path) in (before.size, None) and sha256_of(file) == before.sha256:
                continue
        if str(file) == before.name:
            return f"{file} has changed since it was ingested"
        return f"it was made from {before.name}, not {file}"
    return None


def stamp_of(file: Location) -> str:
    """Changes whenever the file may have. For a web address, fsspec's key never does."""
    if not _is_on_the_web(file):
        return str(file.fs.ukey(file.path))
    tag = file.fs.info(file.path).get("ETag")
    return hashlib.sha256(f"{file} {tag}".encode()).hexdigest() if tag else secrets.token_hex()


def _is_on_the_web(file: Location) -> bool:
    return "http" in file.fs.protocol


def sha256_of(file: Location) -> str:
    in_one_request = {"block_size": 0} if _is_on_the_web(file) else {}  # not all serve ranges
    with file.fs.open(file.path, **in_one_request) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
