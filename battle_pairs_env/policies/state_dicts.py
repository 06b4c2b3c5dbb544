"""Converting a torch `state_dict` to arrays that safetensors can store, and back."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from battle_pairs_env._util.user_code import get_code_name
from battle_pairs_env.policies.tensor_files import Tensors

#: Extra state that is not a tensor is stored as UTF-8 JSON, under its key plus this suffix.
_JSON_SUFFIX = ":json"
_NUMPY_FLOAT_DTYPES = (torch.float16, torch.float32, torch.float64)


def encode_state_dict(module: nn.Module) -> Tensors:
    """Return a copy of the module's `state_dict` as NumPy arrays."""
    arrays: Tensors = {}
    for key, value in module.state_dict().items():
        label = f"{key} of the network {get_code_name(module)}"
        if not isinstance(value, Tensor):
            arrays[key + _JSON_SUFFIX] = np.frombuffer(_encode_json(value, label), np.uint8)
        elif value.layout != torch.strided or value.is_quantized or value.dtype == torch.cdouble:
            raise ValueError(
                f"cannot save {label} ({value.dtype}, {value.layout}): "
                "sparse, quantized and complex128 tensors are not supported"
            )
        else:
            # NumPy has no bfloat16 or float8. float32 holds both exactly, and loading casts back.
            needs_cast = value.is_floating_point() and value.dtype not in _NUMPY_FLOAT_DTYPES
            arrays[key] = (value.float() if needs_cast else value).numpy(force=True).copy()
    return arrays


def decode_state_dict(arrays: Tensors) -> dict[str, Any]:
    """Return the `state_dict` that `encode_state_dict` encoded."""
    return {
        key.removesuffix(_JSON_SUFFIX): (
            json.loads(array.tobytes()) if key.endswith(_JSON_SUFFIX) else torch.tensor(array)
        )
        for key, array in arrays.items()
    }


def _encode_json(value: Any, label: str) -> bytes:
    with suppress(TypeError, ValueError):
        text = json.dumps(value)
        if json.loads(text) == value:  # false for tuples, and for keys that are not strings
            return text.encode()
    raise ValueError(
        f"cannot save {label}, which is {value!r:.80}: get_extra_state must return one tensor, "
        "or JSON data (numbers, strings, lists and dicts with string keys)"
    )
