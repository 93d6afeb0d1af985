"""Downloads a public file once, into this machine's cache."""

import hashlib
import shutil
import tempfile
from pathlib import Path, PurePosixPath
from urllib.parse import urldefrag, urlsplit

import requests

from distgraph.errors import DistgraphError
from distgraph.progress import Progress
from distgraph.store.location import Location, cache_folder, without_credentials
from distgraph.store.locks import locked

_PATIENCE_SECONDS = 60


def downloaded(url: str, progress: Progress) -> Path:
    """Return the file's copy. A zip archive becomes a folder, in which `#name` picks a file."""
    address, member = urldefrag(url)
    folder = cache_folder(f"download-{hashlib.sha256(address.encode()).hexdigest()[:16]}")
    copy = folder / (PurePosixPath(urlsplit(address).path).name or "events")
    with Location.of(folder).explaining_failure("keep a download"), locked(folder):
        if not copy.exists():
            progress.say(f"Downloading {without_credentials(address)} to {folder}")
            # Only a whole download takes the copy's name.
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                _fetch(address, Path(scratch, copy.name)).replace(copy)
    return copy / member


def _fetch(url: str, file: Path) -> Path:
    try:
        with requests.get(url, stream=True, timeout=_PATIENCE_SECONDS) as response:
            response.raise_for_status()
            with file.open("wb") as stream:
                stream.writelines(response.iter_content(1 << 20))
        if file.suffix != ".zip":
            return file
        shutil.unpack_archive(file, file.with_suffix(""))
        return file.with_suffix("")
    except requests.HTTPError:
        reason = f"the server answered {response.status_code} {response.reason}"
    except requests.ConnectionError, requests.Timeout:
        reason = "the server cannot be reached from this machine"
    except requests.RequestException, shutil.ReadError:
        reason = "the file did not arrive whole"
    raise DistgraphError(
        f"{without_credentials(url)}: cannot download it, since {reason}. Try again, or fetch it "
        "another way and set data.path to the copy, unzipped."
    )
