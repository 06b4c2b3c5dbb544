"""Compiled access to a game's seat fields: all seats as lanes, or one seat as scalars.

A field that the record's dtype leaves empty reads as 0 and ignores writes, so the compiler drops
whatever depends on it. Every other field must have room for a whole vector: see `make_seats_dtype`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from battle_pairs_env.compiler.decorators import inline_jit
from battle_pairs_env.compiler.lanes.vector import (
    BYTE,
    INDEX,
    WORD,
    Lanes,
    get_vector_width,
    make_constant_vector,
    pad_lanes,
)


def make_seats_dtype(fields: Sequence[str], empty: Sequence[str], count: int) -> np.dtype[np.void]:
    """Return a dtype with `count` int64s in each of `fields`, and size 0 for those in `empty`."""
    stride = 8 * get_vector_width(count)
    size = stride * len(fields)
    dtype_spec: Any = {
        "names": [*fields, *empty],
        "formats": [("i8", (count,))] * len(fields) + [("i8", (0,))] * len(empty),
        "offsets": [*range(0, size, stride), *[size] * len(empty)],
        "itemsize": size,
    }
    return np.dtype(dtype_spec, align=True)


class SeatPointer(types.Type):
    """A pointer into the seats' record. Each field reads as `value`: lanes, or one int64."""

    def __init__(self, record: Any, value: Any) -> None:
        self.record, self.value = record, value
        super().__init__(f"SeatPointer({record}, {value})")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return "SeatPointer", (self.record, self.value)


register_model(SeatPointer)(models.OpaqueModel)


@infer_getattr
class _SeatAttributeTemplate(AttributeTemplate):
    key = SeatPointer

    def generic_resolve(self, seats: SeatPointer, field: str) -> Any:
        return seats.value if field in seats.record.fields else None


def _get_field_pointer(
    context: Any, builder: Any, seats: SeatPointer, pointer: Any, field: str
) -> Any:
    """Return a pointer to `field`, or None if the field is empty."""
    if seats.record.typeof(field).nitems == 0:
        return None
    address = builder.gep(pointer, [WORD(seats.record.offset(field))])
    return builder.bitcast(address, context.get_value_type(seats.value).as_pointer())


@lower_getattr_generic(SeatPointer)
def _lower_getattr(context: Any, builder: Any, seats: SeatPointer, pointer: Any, field: str) -> Any:
    address = _get_field_pointer(context, builder, seats, pointer, field)
    if not address:
        return context.get_constant_null(seats.value)
    value = builder.load(address, align=8)
    if isinstance(seats.value, Lanes):  # a write to one seat leaves the padding in memory stale
        indices = make_constant_vector(INDEX, pad_lanes(range(seats.value.count)))
        return builder.shuffle_vector(value, value, indices)
    return value


@lower_setattr_generic(SeatPointer)
def _lower_setattr(context: Any, builder: Any, signature: Any, args: Any, field: str) -> None:
    seats, value_type = signature.args
    if address := _get_field_pointer(context, builder, seats, args[0], field):
        builder.store(context.cast(builder, args[1], value_type, seats.value), address, align=8)


def _get_lanes_type(game: Any) -> Lanes:
    return Lanes(game.typeof("seats").typeof("hand").nitems)


@intrinsic
def get_all_seats(_: Any, game: Any) -> Any:
    """Return a pointer to the game's seats, with each field as lanes."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.get_record_member(builder, args[0], game.offset("seats"), BYTE)

    return SeatPointer(game.typeof("seats"), _get_lanes_type(game))(game), codegen


@intrinsic
def get_seat(_: Any, game: Any, index: Any) -> Any:
    """Return a pointer to the seat `index`, with each field as a scalar."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        base_pointer = cgutils.get_record_member(builder, args[0], game.offset("seats"), BYTE)
        return builder.gep(base_pointer, [builder.mul(args[1], WORD(8))])

    return SeatPointer(game.typeof("seats"), types.int64)(game, types.int64), codegen


@intrinsic
def get_seat_indices(_: Any, game: Any) -> Any:
    """Return each seat's index, as lanes: `np.arange(num_players)`."""
    lanes = _get_lanes_type(game)
    return lanes(game), lambda *_: make_constant_vector(WORD, pad_lanes(range(lanes.count)))


@inline_jit
def get_seat_count(game: Any) -> int:
    return len(game.seats.hand)
