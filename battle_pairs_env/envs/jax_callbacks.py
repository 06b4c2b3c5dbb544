"""Calling a NumPy function of many rows from JAX, once for a whole `vmap` on each device."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import or_
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from battle_pairs_env.runtime.step_buffers import Field


def call_on_host(
    function: Callable[..., None], fields: Sequence[Field], *inputs: Any, in_place: bool = False
) -> list[jax.Array]:
    """Return the outputs that `function(*inputs, *outputs)` writes, which `fields` describe.

    The inputs are [..., width], and `function` gets them with the leading axes flattened into
    rows. With `in_place`, it also updates the first input, which is then the first result.
    """

    @jax.custom_batching.custom_vmap
    def call(*arrays: Any) -> Any:
        for sharding in (jax.typeof(array).sharding for array in arrays):
            if any(sharding.spec):  # the mesh has explicit axes
                spec = jax.P(*tuple(sharding.spec)[:-1])
                mapped = jax.shard_map(call, mesh=sharding.mesh, in_specs=spec, out_specs=spec)
                return mapped(*jax.sharding.reshard(arrays, sharding.update(spec=spec)))
        outputs = _call_on_shard(function, fields, arrays, in_place)
        # JAX types a callback's outputs as equal on all devices, so `shard_map` would not sum their
        # gradients. This product, which XLA removes, gives them the inputs' mesh and varying axes.
        one = reduce(or_, (array.any() for array in arrays)) | True
        return [output * one.astype(output.dtype) for output in outputs]

    @call.def_vmap
    def call_batched(size: int, batched: list[bool], *arrays: Any) -> Any:
        pairs = zip(arrays, batched, strict=True)
        outputs = call(*(x if has_axis else jax.lax.broadcast(x, [size]) for x, has_axis in pairs))
        return outputs, [True] * len(outputs)

    return call(*inputs)


def _call_on_shard(
    function: Callable[..., None], fields: Sequence[Field], inputs: Any, in_place: bool
) -> list[jax.Array]:
    batch_shape, updated_count = inputs[0].shape[:-1], int(in_place)
    all_fields = [*(Field(array.shape[-1:], array.dtype) for array in inputs), *fields]
    views = [_describe_rows(field, math.prod(batch_shape)) for field in all_fields]
    output_fields = [*all_fields[:updated_count], *fields]
    shapes = [jax.ShapeDtypeStruct(batch_shape + f.shape, f.dtype) for f in output_fields]

    def write_outputs(_: Any, outputs: Any, *arrays: Any) -> None:
        buffers = *outputs[:updated_count], *arrays[updated_count:], *outputs[updated_count:]
        pairs = zip(views, buffers, strict=True)
        function(*[np.ndarray(*view, np.asarray(buffer)) for view, buffer in pairs])

    def return_outputs(*arrays: Any) -> list[Any]:
        copies = [np.array(array, order="C") for array in arrays]  # JAX's own are read-only
        outputs = copies[:updated_count]
        outputs += [np.empty(batch_shape + field.shape, field.dtype) for field in fields]
        write_outputs(None, outputs, *copies)
        return outputs

    cpu = buffer_callback(write_outputs, shapes, input_output_aliases={0: 0} if in_place else {})
    default = partial(jax.pure_callback, return_outputs, shapes)
    return jax.lax.platform_dependent(*inputs, cpu=cpu, default=default)


def _describe_rows(field: Field, row_count: int) -> tuple[tuple[int, ...], Any]:
    shape = (row_count, *field.shape)
    return ((*shape[:-1], shape[-1] // 8), np.int64) if field.as_words else (shape, field.dtype)
