"""Compiled code that reads observations, runs networks and samples actions."""
