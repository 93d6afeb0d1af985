"""Finds a class that an option names."""

import pkgutil

from distgraph.errors import DistgraphError


def named_class[Base](option: str, path: str, base: type[Base]) -> type[Base]:
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise DistgraphError(
            f"{option}: cannot import {path} ({error}). Install its package, or add its "
            "folder to PYTHONPATH."
        ) from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise DistgraphError(f"{option}: {path} is not a subclass of {base.__name__}.")
    return found
