"""The rules, written once: allocation-free Numba functions over one game's record.

These functions do not validate their arguments; their callers do.
"""
