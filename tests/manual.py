"""Reads the README and the pages of docs/."""

import re
import shlex
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def prose_of(page):
    return _BLOCK.sub("", page.read_text())


def spans_of(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose_of(page))]


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def examples_of(page):
    """Yield ("python", code) for a block of Python, and ("shell", line) for each command."""
    for language, code in _BLOCK.findall(page.read_text()):
        if language == "python":
            yield "python", code
        elif language in ("", "bash", "sh"):
            command = ""
            for line in code.replace("\\\n", "").splitlines(keepends=True):
                command += line
                with suppress(ValueError):  # a quote is still open
                    yield from [("shell", command)] * bool(words_of(command))
                    command = ""
            assert not command, command


def words_of(command):
    return shlex.split(command, comments=True)


def job_in(words):
    """Return the job and its arguments, also behind `ray job submit`, or else None."""
    for at, word in enumerate(words):
        if script := re.fullmatch(r"jobs/([a-z]+)\.py", word):
            return [script[1], *words[at + 1 :]]
        if word == "distgraph" and words[at + 1 :] and words[at - 1] != "-n":
            return words[at + 1 :]
    return None
