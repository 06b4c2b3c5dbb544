"""Row functions on JAX's buffers. A callback must not raise, so they accept any input."""

import math
import zlib
from functools import cache
from typing import Any

import numpy as np

from battle_pairs_env._util.arrays import Records
from battle_pairs_env.actions import NO_FOUL
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.lanes import get_seat
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.core.dealing import resample_game
from battle_pairs_env.core.legality import get_num_actions, is_legal
from battle_pairs_env.core.observing import RESULT_SIZE
from battle_pairs_env.core.state import PLAYING, get_game_dtype
from battle_pairs_env.rules import Rules, Settings
from battle_pairs_env.runtime import batch_kernels as kernels
from battle_pairs_env.runtime.records import make_blank_game, make_reward_config


@cache
def get_record_dtype(rules: Rules) -> np.dtype[np.void]:
    """Return the dtype of `State.record`. `actions` is scratch space; `words` overlays `game`."""
    game, seats = get_game_dtype(rules.num_players, rules.fouls), rules.num_players
    tables = ("results", "i2", (seats, RESULT_SIZE)), ("actions", "i2", (seats,))
    fields: Any = np.dtype([("game", game), *tables, ("checksum", "u8")], align=True).fields
    return np.dtype(fields | {"words": (("u8", game.itemsize // 8), 0)}, align=True)


def make_config(settings: Settings, autoreset: bool) -> Records:
    """Return the row functions' constants, as an array of one record."""
    blank, reward = make_blank_game(settings.rules), make_reward_config(settings)
    fields = [("blank", blank.dtype), ("reward", reward.dtype), ("salt", "u8"), ("autoreset", "?")]
    salt = zlib.crc32(repr((settings.rules, blank.dtype)).encode())
    config = np.zeros(1, np.dtype(fields, align=True))  # the checksum covers the padding too
    config[0] = blank[0], reward[0], salt, autoreset
    return config


@inline_jit
def compute_checksum(config: Any, record: Any) -> Any:
    """The engine checks no bounds, so it runs only on records that it wrote under these rules."""
    return record["words"].sum() ^ config[0]["salt"]


@inline_jit
def _start_row(row: int, is_valid: bool, records: Any, outputs: Any) -> bool:
    """Initialize a `State`'s outputs, with NaN rewards unless `is_valid`. Return `is_valid`."""
    _, masks, rewards, dones, costs = outputs
    dones[row] = not is_valid
    for seat in range(rewards.shape[1]):
        rewards[row, seat], costs[row, seat] = 0 if is_valid else math.nan, 0
    if not is_valid:
        masks[row], records.results[row], records[row].checksum = 0, 0, 0
    return is_valid


@inline_jit
def deal_row(row: int, config: Any, records: Any, keys: Array, *outputs: Any) -> None:
    _start_row(row, True, records, outputs)
    kernels.deal_row(row, records.game, config.blank, keys, outputs[0], outputs[1])
    records[row].checksum = compute_checksum(config, records[row])


@inline_jit
def step_row(row: int, config: Any, records: Any, actions: Array, *outputs: Any) -> None:
    """Step a game, with a masked action instead of each one that is out of range."""
    record = records[row]
    if _start_row(row, record.checksum == compute_checksum(config, record), records, outputs):
        for seat in range(len(record.actions)):
            action: Any = np.int64(actions[row, seat])
            if not 0 <= action < get_num_actions(record.game):
                action = 0
                while is_legal(get_seat(record.game, seat), action):
                    action += 1
            record.actions[seat] = action
        reset = kernels.RESET_NEXT_STEP if record.game.ending else kernels.RESET_SAME_STEP
        reset = reset if config[0].autoreset else kernels.RESET_NEVER
        inputs = records.actions, records.game, config.reward, reset, kernels.CLEAR_NONE, None
        # The final observation goes to `outputs[0]`, where the next one overwrites it.
        arguments: Any = *inputs, *outputs, outputs[0], records.results
        kernels.step_row(row, *arguments)
        record.actions[:], record.checksum = 0, compute_checksum(config, record)


@inline_jit
def resample_row(row: int, config: Any, records: Any, inputs: Array, *outputs: Any) -> None:
    """`inputs[row]` holds a key and a seat. The costs omit the other seats' uncaught fouls."""
    record, observer = records[row], inputs[row, 1]
    is_valid = record.checksum == compute_checksum(config, record)
    if _start_row(row, is_valid and 0 <= observer < len(record.actions), records, outputs):
        if record.game.ending == PLAYING:
            resample_game(record.game, observer, inputs[row, 0])
        for seat in range(len(record.actions)):
            outputs[4][row, seat] = get_seat(record.game, seat).foul != NO_FOUL
        kernels.observe_row(row, records.game, outputs[0], outputs[1])
        record.checksum = compute_checksum(config, record)


@inline_jit
def write_state_row(
    row: int, config: Any, records: Any, words: Array, states: Array, is_valid: Array
) -> None:
    is_valid[row] = records[row].checksum == compute_checksum(config, records[row])
    if is_valid[row]:
        kernels.write_state_row(row, records.game, words, words.view(np.uint8), states)
