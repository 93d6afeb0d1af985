"""Numba kernels over the temporal index, and the plans that they fill."""
