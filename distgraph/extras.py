"""Libraries that only some jobs need."""

import importlib.util
import warnings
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
    # py-tgb imports PyG if it is there.
    if {"tgb", "torch_geometric"} & {*modules} and importlib.util.find_spec("torch_geometric"):
        _import_pyg()


def optional_module(name: str) -> Any:
    require(name.partition(".")[0])
    return importlib.import_module(name)


def _import_pyg() -> None:
    """It calls torch.jit.script, which warns of what a user cannot change, and later is gone."""
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            importlib.import_module("torch_geometric")
    except AttributeError as error:
        raise DistgraphError(
            f"PyTorch Geometric does not import under this torch ({error}). "
            f"Run: pip install {PACKAGES['torch_geometric']}"
        ) from None
