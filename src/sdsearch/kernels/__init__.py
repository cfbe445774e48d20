"""Numba kernels: the likelihood and its minimiser, on many data sets at once."""
