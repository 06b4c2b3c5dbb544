"""Gymnasium's infos: the same keys on every step, and only numbers, as Minari and Tianshou need.

The values are those of a batch's `Result`, and 0 until the game ends.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from battle_pairs_env._util.arrays import Indices, Masks
from battle_pairs_env.actions import FOULS
from battle_pairs_env.cards import RANKS
from battle_pairs_env.core import observing
from battle_pairs_env.core.state import ENDINGS

Info = dict[str, Any]

#: Each key's column in a `Result`'s table, and its type.
_FIELDS: dict[str, tuple[int, type]] = {
    "score": (observing.SCORE, int),
    "won": (observing.WINNERS, bool),
    "ending": (observing.ENDING, int),
    "broken_rules": (observing.BROKEN_RULES, int),
    "blitz": (observing.BLITZ, bool),
    "dead_ranks": (observing.DEAD_RANKS, int),
}
_UNFINISHED_INFO: Info = {key: dtype() for key, (_, dtype) in _FIELDS.items()}
_FOUL_KEYS = ("fouls_committed", "fouls_caught")
_PRESENCE_KEYS = [f"_{key}" for key in (*_UNFINISHED_INFO, "action_mask", *_FOUL_KEYS)]


def make_info(info: Info, fouls: bool) -> Info:
    """Convert a seat's PettingZoo info, so that it has every key and only numeric values."""
    numeric_info, is_final = _UNFINISHED_INFO | info, "ending" in info
    if is_final:
        numeric_info["ending"] = ENDINGS.index(info["ending"])
        numeric_info["dead_ranks"] = sum(1 << RANKS.index(rank) for rank in info["dead_ranks"])
    for key in _FOUL_KEYS if fouls else ():
        counts = [*info[key].values()] if is_final else [0] * len(FOULS)
        numeric_info[key] = np.array(counts, np.int64)
    return numeric_info


def make_vector_infos(
    masks: Masks, done_indices: Indices, results: NDArray[np.int16] | None, fouls: bool
) -> Info:
    """Return the infos of many games: an array for each key, and a "_key" that is all True.

    `results` has a row of a `Result`'s table for each of `done_indices`.
    """
    column_count = observing.RESULT_SIZE if fouls else observing.FOULS_COMMITTED
    columns = np.zeros((column_count, len(masks)), np.int64)
    if results is not None:
        columns[:, done_indices] = results.T[:column_count]
    infos: Info = {key: np.asarray(columns[i], dtype) for key, (i, dtype) in _FIELDS.items()}
    infos["action_mask"] = masks
    if fouls:
        counts = columns[observing.FOULS_COMMITTED :].reshape(len(_FOUL_KEYS), len(FOULS), -1)
        infos.update(zip(_FOUL_KEYS, counts.transpose(0, 2, 1).copy(), strict=True))
    present = np.ones((len(infos), len(masks)), bool)
    return infos | dict(zip(_PRESENCE_KEYS, present, strict=False))
