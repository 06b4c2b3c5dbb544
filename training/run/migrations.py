"""Converting checkpoints of formats 1 and 2 to the current one."""

from typing import Any

import numpy as np

from battle_pairs_env.policies.encoders import NETWORKS
from battle_pairs_env.policies.tensor_files import Tensors

type Header = dict[str, Any]


def migrate_checkpoint(tensors: Tensors, header: Header, options: Header) -> tuple[Tensors, Header]:
    """Return the file's content in the current format, except for `split_flat_adam_state`."""
    if header["format_version"] < 2:  # it held no opponent's weights, and had other pool names
        tensors = {
            ".".join(name.rsplit("/", 1)) if name.startswith("pool/") else name: array
            for name, array in tensors.items()
        }
        header = header | {"opponent_networks": [None] * len(options["opponents"])}
        header["pool_shares"] = header["pool_shares"] if options["pool_share"] else []
    if header["format_version"] < 3 and options["network"] in NETWORKS:
        tensors = _rename_builtin_layers(tensors, options)
    return tensors, header


def split_flat_adam_state(tensors: Tensors, parameters: dict[str, Any]) -> Tensors:
    """Formats 1 and 2 kept Adam's moments as one vector, over the trained parameters in order."""
    if "step" not in tensors:
        return tensors
    by_parameter, offset = {}, 0
    for name, parameter in parameters.items():
        if parameter.requires_grad:
            by_parameter[f"{name}/step"], end = tensors["step"], offset + parameter.numel()
            for key in ("exp_avg", "exp_avg_sq"):
                by_parameter[f"{name}/{key}"] = tensors[key][offset:end].reshape(parameter.shape)
            offset = end
    if offset != len(tensors["exp_avg"]):
        raise ValueError("it trains other parameters")
    return by_parameter


def _rename_builtin_layers(tensors: Tensors, options: dict[str, Any]) -> Tensors:
    """Format 2 named the layers `actor.N` and `critic.N`."""
    depth, is_centralised = options["depth"], options["critic"] == "state"
    names = {f"actor.{index}": f"layers.{index}" for index in range(depth)}
    names[f"actor.{depth}"] = "policy.linear" if options["network"] == "ranks" else "policy"
    names |= {} if is_centralised else {"critic.0": "value"}
    renamed = {}
    for name, array in tensors.items():
        owner, _, key = name.partition("/")
        if owner in ("model", "anchor", "behavior"):
            layer, _, part = key.rpartition(".")
            name = f"{owner}/module.{names.get(layer, layer)}.{part}"
            if is_centralised:  # its value head is not used, and was not stored
                for part, shape in {"weight": (1, options["width"]), "bias": (1,)}.items():
                    renamed[f"{owner}/module.value.{part}"] = np.zeros(shape, np.float32)
        renamed[name] = array
    return renamed
