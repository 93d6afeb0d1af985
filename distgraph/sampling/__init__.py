"""Numba kernels over the temporal index, and the plans that they fill."""

import distgraph.store.kernel_cache  # noqa: F401
