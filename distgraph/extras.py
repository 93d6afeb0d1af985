"""Libraries that only some jobs need."""

import importlib.util
from typing import Any

from distgraph.errors import DistgraphError

# Messages name these, and not an extra: PyPI has no distgraph, or else a stranger's.
PACKAGES = {
    "faiss": "faiss-cpu",
    "lightgbm": "lightgbm",
    "s3fs": "s3fs",
    "tgb": "py-tgb",
    "torch_geometric": "torch-geometric 'torch<2.16'",
}


def require(*modules: str, by: str = "This") -> None:
    """Name all that is missing in one command."""
    missing = [PACKAGES[module] for module in modules if not importlib.util.find_spec(module)]
    if missing:
        names = " and ".join(package.split()[0] for package in missing)
        raise DistgraphError(f"{by} needs {names}. Run: pip install {' '.join(missing)}")


def optional_module(name: str) -> Any:
    require(name.partition(".")[0])
    return importlib.import_module(name)
