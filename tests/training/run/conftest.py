"""Shared by the tests of runs."""

import pytest

from battle_pairs_training.run import loop


@pytest.fixture(autouse=True)
def _short_final_table(monkeypatch):
    monkeypatch.setattr(loop, "_GAMES_AFTER", 200)
