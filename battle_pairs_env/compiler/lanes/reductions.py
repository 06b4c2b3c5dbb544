"""Reductions across lanes. A sum, a union (bitwise OR) or a maximum is broadcast to every lane."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from battle_pairs_env.compiler.lanes.vector import (
    INDEX,
    WORD,
    Lanes,
    get_common_type,
    make_constant_vector,
)

# A butterfly reduction: for each vector width, the shuffle indices of each round.
_SHUFFLES = {2: ([1, 0],), 4: ([1, 0, 3, 2], [2, 3, 0, 1])}


def _make_reducer(combine: Callable[[Any, Any, Any], Any], skip_padding: bool = False) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        reduced, lanes = args[0], signature.return_type
        if skip_padding and lanes.width > lanes.count:
            reduced = builder.insert_element(reduced, WORD(0), INDEX(lanes.count))
        for indices in _SHUFFLES[lanes.width]:
            shuffle_mask = make_constant_vector(INDEX, indices)
            shuffled = builder.shuffle_vector(reduced, reduced, shuffle_mask)
            reduced = combine(builder, reduced, shuffled)
        return reduced

    @intrinsic
    def reduce_lanes(_: Any, lanes: Lanes) -> Any:
        return Lanes(lanes.count)(Lanes(lanes.count)), codegen

    return reduce_lanes


reduce_sum = _make_reducer(lambda builder, a, b: builder.add(a, b), skip_padding=True)
reduce_or = _make_reducer(lambda builder, a, b: builder.or_(a, b))
reduce_max = _make_reducer(
    lambda builder, a, b: builder.select(builder.icmp_signed(">", a, b), a, b)
)


@intrinsic
def reduce_any(_: Any, values: Any) -> Any:
    """Return whether any lane is nonzero. A scalar counts as one lane."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        int_type = ir.IntType(64 * getattr(values, "width", 1))
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], int_type), int_type(0))

    return types.boolean(get_common_type(values)), codegen


@intrinsic
def extract_lane(_: Any, lanes: Lanes, index: Any) -> Any:
    """Return the scalar in lane `index`."""
    signature = lanes.dtype(lanes, types.int64)
    return signature, lambda context, builder, signature, args: builder.extract_element(*args)
