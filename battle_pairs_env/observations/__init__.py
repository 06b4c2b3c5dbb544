"""Observations: field layout, validation and decoding."""
