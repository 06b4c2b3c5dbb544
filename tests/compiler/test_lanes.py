"""Lane operations, with NumPy's elementwise operations as the reference."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from battle_pairs_env.compiler import lanes
from battle_pairs_env.compiler.lanes import get_all_seats, get_seat, get_seat_indices
from battle_pairs_env.core.state import get_game_dtype

POSITIONS = [63, 0, 9, 9, 44, 7, 8, 31, *range(20, 28)]
write_bits = lanes.make_bit_writer(POSITIONS)
INT64_VALUES = st.integers(-(2**63), 2**63 - 1) | st.integers(-2, 2)


def apply_operators(a, b, shift):
    return (
        *(a + b, a - b, a * b, a & b, a | b, a ^ b, a << shift, 7 - a, a * 3),
        *(a == b, a != b, a < b, a <= b, a > b, a >= b, a < 1),
    )


apply_operators_jit = numba.njit(apply_operators)


@numba.njit
def compute_with_lanes(games, out, floats):
    seats, seat_indices = get_all_seats(games[0]), get_seat_indices(games[0])
    a, b, shift = seats.hand, seats.laid, seats.top
    results = (
        *apply_operators_jit(a, b, shift),
        *(a >> shift, a % (shift + 1), lanes.where(a, b, 5), lanes.count_bits(a)),
        *(lanes.find_lowest_bit(a), lanes.reduce_sum(a), lanes.reduce_or(a), lanes.reduce_max(a)),
        *(
            lanes.reduce_any(a),
            lanes.extract_lane(a, 1),
            lanes.gather(games[0].seats.laid, shift & 1),
        ),
    )
    lanes.scatter(out, out.shape[1] * seat_indices, results)
    lanes.store_floats(floats, (0.1 * (shift - 30) + 1) / (seat_indices + 1.0))


def make_game_records(count):
    return np.zeros(1, get_game_dtype(count, False))


@pytest.mark.parametrize("count", [2, 3, 4])
@given(data=st.data())
def test_lane_operations_match_numpy(count, data):
    a, b, shift = (
        np.array(data.draw(st.lists(values, min_size=count, max_size=count)), np.int64)
        for values in (INT64_VALUES, INT64_VALUES, st.integers(0, 63))
    )
    games, unsigned = make_game_records(count), a.view(np.uint64)
    games["seats"]["hand"], games["seats"]["laid"], games["seats"]["top"] = a, b, shift
    expected = [
        *apply_operators(a, b, shift),
        (unsigned >> shift.view(np.uint64)).view(np.int64),
        (unsigned % (shift + 1).view(np.uint64)).view(np.int64),
        *(np.where(a, b, 5), np.bitwise_count(unsigned)),
        np.bitwise_count(~unsigned & (unsigned - np.uint64(1))),
        *(a.sum(), np.bitwise_or.reduce(a), a.max(), a.any(), a[1], b[shift & 1]),
    ]
    out, floats = np.zeros((count + 1, len(expected)), np.int64), np.zeros(count + 1, np.float32)
    compute_with_lanes(games, out, floats)
    assert out[:count].T.tolist() == [np.broadcast_to(row, count).tolist() for row in expected]
    assert (floats[:count] == np.float32((0.1 * (shift - 30) + 1) / np.arange(1, count + 1))).all()
    assert not out[count].any()  # three lanes must not write a fourth
    assert floats[count] == 0


@numba.njit
def write_seats(games):
    get_all_seats(games[0]).hand = 5
    get_seat(games[0], 1).hand += 2
    get_all_seats(games[0]).more_legal_fouls = 9
    return get_seat(games[0], 2).more_legal_fouls


@pytest.mark.parametrize("fouls", [False, True])
def test_write_changes_only_its_field_and_empty_field_reads_zero(fouls):
    games, expected = np.zeros((2, 1), get_game_dtype(3, fouls))
    expected["seats"]["hand"], expected["seats"]["more_legal_fouls"] = (5, 7, 5), 9
    assert write_seats(games) == 9 * fouls
    assert games == expected


@numba.njit
def unpack_bits(words, bits):
    write_bits(words, 1, bits)


@given(INT64_VALUES)
def test_bit_writer_stores_one_byte_per_position(bits):
    words = np.full(4, -1)
    unpack_bits(words, bits)
    assert words[1:3].view(np.uint8).tolist() == [bits >> position & 1 for position in POSITIONS]
    assert words[[0, 3]].tolist() == [-1, -1]


def test_bool_of_lanes_raises_typing_error():
    with pytest.raises(numba.TypingError, match=r"bool\(Lanes"):
        numba.njit(lambda games: 1 if get_all_seats(games[0]).hand else 0)(make_game_records(2))
