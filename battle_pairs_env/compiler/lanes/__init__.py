"""Lanes: a SIMD vector with one number for each seat.

All seats act at once, so the rules work on all of them at once, much as NumPy works on an array.
A CPU keeps the lanes in one vector register, so four seats cost little more than one.

For example, three seats each request cards, but none can draw more than its pile holds:

    seats = get_all_seats(game)           # seats.pile_count is [5, 0, 1], and needed is [2, 2, 3]
    fits = needed < seats.pile_count                 # [1, 0, 0]
    drawn = where(fits, needed, seats.pile_count)    # [2, 0, 1]
    seats.pile_count -= drawn                        # [3, 0, 0]
    total = reduce_sum(drawn)                        # [3, 3, 3]
    if reduce_any(seats.pile_count == 0):            # true, because of seats 1 and 2
        ...

`get_seat(game, 1)` has the same fields as plain integers, so most functions take one seat or all.
A scalar is broadcast to every lane. Comparisons give 0 or 1 in each lane, and `>>` and `%`
treat lanes as unsigned. Lanes have no truth value: use `reduce_any`, or choose with `where`.
"""

# ruff: noqa: F401 (every import is a re-export)
from battle_pairs_env.compiler.lanes.arrays import (
    gather,
    gather_four,
    make_bit_writer,
    scatter,
    store_floats,
)
from battle_pairs_env.compiler.lanes.operators import (
    count_bits,
    find_lowest_bit,
    where,
    wrapping_product,
)
from battle_pairs_env.compiler.lanes.reductions import (
    extract_lane,
    reduce_any,
    reduce_max,
    reduce_or,
    reduce_sum,
)
from battle_pairs_env.compiler.lanes.seats import (
    get_all_seats,
    get_seat,
    get_seat_count,
    get_seat_indices,
    make_seats_dtype,
)
