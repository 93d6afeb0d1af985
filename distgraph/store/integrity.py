"""Checks a store's files against their checksums, and keeps copies of remote ones."""

from contextlib import suppress
from pathlib import Path

import xxhash

from distgraph.errors import DistgraphError
from distgraph.store.location import Location, cache_folder, flush
from distgraph.store.locks import locked
from distgraph.store.manifest import StoredFile

# A larger file is read once on each machine, and again whenever the system says that it changed.
ALWAYS_READ_BYTES = 1 << 20


def checksum_of_bytes(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def describe_file(file: Location) -> StoredFile:
    digest, size = xxhash.xxh3_128(), 0
    with file.fs.open(file.path) as stream:
        while block := stream.read(1 << 22):
            digest.update(block)
            size += len(block)
    return StoredFile(size=size, checksum=digest.hexdigest())


def sound_path(file: Location, expected: StoredFile) -> Path:
    """Return where this machine has the file, unaltered: in place, or in the cache if remote."""
    if file.is_local:
        with file.explaining_failure("read it"):
            require_sound(file, fault_of(Path(file.path), expected))
        return Path(file.path)
    copy = cached_path(expected)
    with file.explaining_failure(f"copy it to {copy.parent}"), locked(copy.parent):
        if fault_of(copy, expected):
            partial = copy.with_name("partial")
            try:
                with suppress(FileNotFoundError):
                    file.fs.get_file(file.path, str(partial))
                found = describe_file(Location.of(partial)) if partial.exists() else None
                require_sound(file, difference(found, expected))
                flush(partial)
                vouch_for(partial.replace(copy), expected)
            finally:
                partial.unlink(missing_ok=True)
    return copy


def cached_path(stored: StoredFile) -> Path:
    return cache_folder("files") / stored.checksum / "content"


def difference(found: StoredFile | None, expected: StoredFile) -> str | None:
    if found is None:
        return "is missing"
    if found.size != expected.size:
        return f"has {found.size:,} bytes instead of {expected.size:,}"
    return None if found == expected else "has been altered"


def require_sound(file: Location, fault: str | None) -> None:
    if fault:
        raise DistgraphError(
            f"{file}: this file of the store {fault}. Restore it from a copy, or ingest into a "
            "new store."
        )


def vouch_for(path: Path, stored: StoredFile) -> None:
    """Note that the file, as it stands, has this checksum."""
    if stored.size > ALWAYS_READ_BYTES:
        _keep(_receipt(path, stored))


def fault_of(path: Path, expected: StoredFile) -> str | None:
    if not path.is_file():
        return difference(None, expected)
    if (size := path.stat().st_size) != expected.size:
        return difference(StoredFile(size=size, checksum=""), expected)
    receipt = _receipt(path, expected)  # before reading, so that a change meanwhile voids it
    with suppress(OSError):
        if receipt.exists():
            return None
    fault = difference(describe_file(Location.of(path)), expected)
    if not fault and size > ALWAYS_READ_BYTES:
        _keep(receipt)
    return fault


def _receipt(path: Path, stored: StoredFile) -> Path:
    # No program can write to a file and set its change time back.
    status = path.stat()
    return cache_folder("checked") / f"{stored.checksum}-{status.st_ino}-{status.st_ctime_ns}"


def _keep(receipt: Path) -> None:
    with suppress(OSError):  # without a cache, the file is read each time
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()
