"""Adapters between the engine and other libraries. None of them implements a game rule."""
