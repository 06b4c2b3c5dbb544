"""The sections of `battle-pairs bench` that need torch."""
