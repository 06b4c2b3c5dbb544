"""Numba compilation and kernel caching, independent of the game's rules."""
