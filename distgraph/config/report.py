"""The options of a report."""

from pydantic import field_validator

from distgraph.options import Options, Text


class ReportConfig(Options):
    runs: Text
    """A run, a sweep, a folder of those, or a glob; local or a URL."""
    out: Text = "report.html"
    """The page to write. It may replace an earlier report, and nothing else."""

    @field_validator("out")
    @classmethod
    def _check_suffix(cls, out: str) -> str:
        if not out.lower().endswith((".html", ".htm")):
            raise ValueError("Name a file that ends in .html")
        return out
