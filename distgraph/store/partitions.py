"""Hive's partition folders, like `dt=2024-03-01/`, which stand for columns."""

import re
from urllib.parse import unquote

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def partition_values(path: str) -> dict[str, str]:
    """Return the keys and values of the folders above a file. A missing value is empty."""
    pairs = re.findall(r"(?:^|/)([^/=]+)=([^/]*)(?=/)", path)
    return {unquote(key): "" if value == _NO_VALUE else unquote(value) for key, value in pairs}


def partition_of(name: str) -> str:
    """Equal for the files of one partition. Its folders stand for columns, so equal rows in
    another one are other events.
    """
    return str(sorted(partition_values(name).items()))
