"""Reading one seat's compact observation and mask in compiled code.

In these kernels, `mask_words` is an int8 mask viewed as int64: eight actions per word.
"""

from battle_pairs_env.actions import NUM_ORDINARY_ACTIONS
from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.core.bits import bytes_to_bits
from battle_pairs_env.observations.layout import SEAT_LAYOUT, get_observation_layout

_LAYOUT = get_observation_layout(2, False)
HAND_OFFSET = _LAYOUT.at("hand")
SEATS_OFFSET = _LAYOUT.at("seat_0.laid")
SEAT_SIZE = SEAT_LAYOUT.size


@inline_jit
def count_table_cards(observation: Array, num_players: int, rank: int) -> int:
    total = 0
    for seat_offset in range(num_players):
        total += observation[SEATS_OFFSET + SEAT_SIZE * seat_offset + rank]
    return total


@inline_jit
def pack_mask_bits(mask_words: Array, first: int) -> int:
    """Pack `mask[first : first + 40]` into bits, so that a loop can skip illegal actions."""
    bits = 0
    for word in range(NUM_ORDINARY_ACTIONS // 8):
        if first // 8 + word < len(mask_words):
            bits |= bytes_to_bits(mask_words[first // 8 + word]) << 8 * word
    return bits
