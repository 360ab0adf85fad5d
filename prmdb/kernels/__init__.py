"""Numba functions over plain arrays. They know no table names and check no bounds."""
