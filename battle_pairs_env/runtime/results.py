"""The results of finished games, as arrays and as infos."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from battle_pairs_env.actions import FOULS
from battle_pairs_env.cards import NUM_RANKS, format_rank_counts
from battle_pairs_env.core import observing
from battle_pairs_env.core.state import ENDINGS


class Result:
    """How games ended. A seat's fields are [games, seats], and a game's are [games]."""

    __slots__ = ("table",)

    def __init__(self, table: NDArray[np.int16]) -> None:
        self.table = table

    def __getitem__(self, games: Any) -> Result:
        """Select games, as in `step.result[step.done]`."""
        return Result(self.table[games])

    @property
    def score(self) -> NDArray[np.int16]:
        """Each seat's points."""
        return self.table[..., observing.SCORE]

    @property
    def won(self) -> NDArray[np.bool_]:
        """Whether each seat won, alone or not."""
        return self.table[..., observing.WINNERS] > 0

    @property
    def share(self) -> NDArray[np.float64]:
        """Each seat's share of the win: 0, or 1 / winners, or 1 for a win together."""
        winner_counts = self.table[..., observing.WINNERS]
        return winner_counts.clip(0, 1) / winner_counts.clip(1, None)  # one dtype, for strict JAX

    @property
    def blitz(self) -> NDArray[np.bool_]:
        """Whether each seat went out before any other laid a card."""
        return self.table[..., observing.BLITZ] == 1

    @property
    def broken_rules(self) -> NDArray[np.int16]:
        """Each seat's masked actions and caught fouls."""
        return self.table[..., observing.BROKEN_RULES]

    @property
    def fouls_committed(self) -> NDArray[np.int16]:
        """Each seat's fouls, with a last axis in the order of `FOULS`."""
        return self.table[..., observing.FOULS_COMMITTED : observing.FOULS_CAUGHT]

    @property
    def fouls_caught(self) -> NDArray[np.int16]:
        """Each seat's caught fouls, in the shape of `fouls_committed`."""
        return self.table[..., observing.FOULS_CAUGHT :]

    @property
    def ending(self) -> NDArray[np.int16]:
        """Each game's ending, as an index into `ENDINGS`."""
        return self.table[..., 0, observing.ENDING]

    @property
    def ticks(self) -> NDArray[np.int16]:
        """Each game's length."""
        return self.table[..., 0, observing.TICKS]

    @property
    def dead_ranks(self) -> NDArray[np.int16]:
        """For each game, an integer with bit r set if rank r was dead."""
        return self.table[..., 0, observing.DEAD_RANKS]

    def infos(self, fouls: bool) -> list[dict[str, Any]]:
        """Return one game's final info for each seat, as built-in Python values."""
        return [_make_info(row, fouls) for row in self.table.tolist()]


@cache
def _format_ranks(bits: int) -> str:
    return format_rank_counts(bits >> rank & 1 for rank in range(NUM_RANKS))


def _make_info(row: list[int], fouls: bool) -> dict[str, Any]:
    info: dict[str, Any] = {
        "score": row[observing.SCORE],
        "won": row[observing.WINNERS] > 0,
        "ending": ENDINGS[row[observing.ENDING]],
        "broken_rules": row[observing.BROKEN_RULES],
        "blitz": row[observing.BLITZ] == 1,
        "dead_ranks": _format_ranks(row[observing.DEAD_RANKS]),
    }
    if fouls:
        info["fouls_committed"] = dict(zip(FOULS, row[observing.FOULS_COMMITTED :], strict=False))
        info["fouls_caught"] = dict(zip(FOULS, row[observing.FOULS_CAUGHT :], strict=True))
    return info
