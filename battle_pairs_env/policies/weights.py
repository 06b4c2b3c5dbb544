"""A policy's weights or table, and their file."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from battle_pairs_env._util.checks import check_bool
from battle_pairs_env._util.names import sanitize_name
from battle_pairs_env._util.paths import PathLike
from battle_pairs_env.observations.layout import get_observation_layout
from battle_pairs_env.observations.validation import to_compact_observations
from battle_pairs_env.policies.encoders import Encoder
from battle_pairs_env.policies.tensor_files import MAX_BYTES, Tensors, read_tensors, write_tensors
from battle_pairs_env.rules import Rules, require_rules

WEIGHTS_FORMAT = 3
WEIGHTS_FILE, CHECKPOINT_FILE = "weights.safetensors", "checkpoint.safetensors"
_MAX_WEIGHT = 1e6  # far above any trained value, and far enough below overflow
_PARAMETER_NAMES = ("weight", "bias")
_PROBE_PREFIX = ".probe."  # no `state_dict` key starts with a dot
type LayerLike = tuple[ArrayLike, ArrayLike]


@dataclass(frozen=True, init=False, eq=False)
class Weights:
    """A policy network: linear layers with ReLU between them.

    Args:
        rules: the rules that it plays under.
        network: "mlp" or "ranks".
        layers: a (weight, bias) pair for each layer, shaped as in torch's `Linear`. NumPy arrays
            and torch tensors are copied as float32.
        greedy: play the legal action with the highest output, as a Q-network does, instead of
            sampling from the softmax.
    """

    rules: Rules
    network: str
    layers: list[tuple[NDArray[np.float32], NDArray[np.float32]]]
    greedy: bool = False

    def __init__(
        self, rules: Rules, network: str, layers: Iterable[LayerLike], *, greedy: bool = False
    ) -> None:
        encoder, checked_layers = Encoder(network, require_rules(rules)), []
        width = encoder.input_size
        # Compiled code does not check bounds, so validate every shape.
        for layer_index, layer in enumerate(layers):
            if not isinstance(layer, list | tuple) or len(layer) != len(_PARAMETER_NAMES):
                raise ValueError(
                    f"layer {layer_index} must be a (weight, bias) pair, not {layer!r:.80}"
                )
            weight, bias = (_to_float32(part, f"layer {layer_index}") for part in layer)
            if bias.ndim != 1 or weight.shape != (len(bias), width):
                raise ValueError(
                    f"layer {layer_index} needs a weight of shape (outputs, {width}) and a bias "
                    f"of shape (outputs,), but has {weight.shape} and {bias.shape}"
                )
            checked_layers.append((weight, bias))
            width = len(bias)
        if not checked_layers or width != encoder.output_size:
            raise ValueError(f"the network has {width} outputs, not {encoder.output_size}")
        vars(self).update(rules=rules, network=encoder.network, layers=checked_layers)
        vars(self).update(greedy=check_bool("greedy", greedy))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Weights):
            return NotImplemented
        tensors, other_tensors = self.tensors(), other.tensors()
        return (
            (self.rules, self.network, self.greedy) == (other.rules, other.network, other.greedy)
            and tensors.keys() == other_tensors.keys()
            and all(np.array_equal(array, other_tensors[name]) for name, array in tensors.items())
        )

    def tensors(self) -> Tensors:
        """Return the arrays, named "0.weight", "0.bias", "1.weight" and so on."""
        return {
            f"{layer_index}.{part}": array
            for layer_index, layer in enumerate(self.layers)
            for part, array in zip(_PARAMETER_NAMES, layer, strict=True)
        }

    @classmethod
    def from_tensors(cls, rules: Rules, network: str, tensors: Mapping[str, Any]) -> Weights:
        """Rebuild the weights from what `tensors` returned."""
        names = [
            [f"{layer_index}.{part}" for part in _PARAMETER_NAMES]
            for layer_index in range(len(tensors) // 2)
        ]
        if {name for pair in names for name in pair} != tensors.keys():
            raise ValueError("the tensors must be named 0.weight, 0.bias, 1.weight and so on")
        return cls(rules, network, [(tensors[weight], tensors[bias]) for weight, bias in names])

    def save(self, path: PathLike) -> None:
        """Write a weights file, or the one in a directory, atomically."""
        _write_weights(path, self.rules, self.tensors(), network=self.network, greedy=self.greedy)

    @classmethod
    def load(cls, path: PathLike) -> Weights:
        """Read a weights file, or the one in a run directory."""
        weights = read_weights(path)
        if not isinstance(weights, Weights):
            raise ValueError(f"{path} holds no ranks or mlp network; use load_agent")
        return weights


@dataclass(frozen=True, eq=False)
class ModuleWeights:
    """The `state_dict` of a torch module. The module's code is not saved, only its name."""

    rules: Rules
    #: "gru", or "module" for a user's network.
    network: str
    name: str
    state: Tensors
    #: Fixed `features`, and the module's `outputs` for them. Empty in format 2.
    probe: Tensors = field(default_factory=dict)

    def tensors(self) -> Tensors:
        """Return the arrays of `state` and `probe` in one dict."""
        return self.state | {_PROBE_PREFIX + key: array for key, array in self.probe.items()}

    @classmethod
    def from_tensors(cls, rules: Rules, network: str, name: str, tensors: Tensors) -> ModuleWeights:
        """Rebuild the weights from what `tensors` returned."""
        state = {key: array for key, array in tensors.items() if not key.startswith(_PROBE_PREFIX)}
        probe = {
            key.removeprefix(_PROBE_PREFIX): tensors[key] for key in tensors if key not in state
        }
        return cls(rules, network, name, state, probe)

    def save(self, path: PathLike) -> None:
        """Write a weights file, or the one in a directory, atomically."""
        _write_weights(path, self.rules, self.tensors(), network=self.network, name=self.name)


class TabularWeights:
    """A policy as a table. It keeps read-only copies of the arrays, sorted by observation.

    Args:
        rules: the rules that it plays under.
        observations: [rows, observation_size], compact or features, with no row repeated.
        probabilities: [rows, actions], with rows that sum to 1. They are stored as float32.
    """

    network = "table"

    def __init__(self, rules: Rules, observations: ArrayLike, probabilities: ArrayLike) -> None:
        layout = get_observation_layout(require_rules(rules).num_players, rules.fouls)
        compact = to_compact_observations(observations, layout)
        table = np.asarray(probabilities, np.float32)
        if compact.ndim != 2 or table.shape != (len(compact), rules.num_actions) or not table.size:
            raise ValueError(
                f"observations must have shape (rows, {layout.size}) and probabilities "
                f"(rows, {rules.num_actions}), with rows > 0; got {compact.shape} and {table.shape}"
            )
        if not (table.min() >= 0 and np.allclose(table.sum(1), 1, atol=1e-3)):
            raise ValueError("probabilities must be at least 0, and each row must sum to 1")
        order = get_observation_keys(compact).argsort(kind="stable")
        self.rules = rules
        self.observations, self.probabilities = compact.take(order, 0), table.take(order, 0)
        self.observations.flags.writeable = self.probabilities.flags.writeable = False
        keys = get_observation_keys(self.observations)
        if (keys[1:] == keys[:-1]).any():
            raise ValueError("observations must not repeat a row")

    def find_rows(self, observations: NDArray[np.uint8]) -> NDArray[np.intp]:
        """Return the row index of each compact observation, or -1 if it is not in the table."""
        keys, queries = get_observation_keys(self.observations), get_observation_keys(observations)
        indices = keys.searchsorted(queries).clip(max=len(keys) - 1)
        return np.where(keys[indices] == queries, indices, -1)

    def save(self, path: PathLike) -> None:
        """Write a weights file, or the one in a directory, atomically."""
        # Most columns are constant, so column-major order compresses best.
        tensors = {
            name: np.frombuffer(zlib.compress(getattr(self, name).tobytes("F")), np.uint8)
            for name in ("observations", "probabilities")
        }
        _write_weights(path, self.rules, tensors, network=self.network)

    @classmethod
    def from_tensors(cls, rules: Rules, tensors: Tensors) -> TabularWeights:
        """Rebuild the table from the tensors that `save` wrote."""
        observations = _decompress(tensors, "observations", np.uint8, rules.num_features)
        return cls(
            rules, observations, _decompress(tensors, "probabilities", "<f4", rules.num_actions)
        )


type SavedWeights = Weights | ModuleWeights | TabularWeights


def read_weights(path: PathLike) -> SavedWeights:
    """Read a weights file, or the one in a run directory."""
    file = _get_weights_path(path)
    if Path(path).is_dir() and not file.exists() and (file.parent / CHECKPOINT_FILE).exists():
        raise ValueError(
            f"{file} does not exist: the run has saved no trained weights yet; "
            "if it has stopped, resume it"
        )
    rules, tensors, header = read_tensors(file, "weights", WEIGHTS_FORMAT)
    if header.get("network") in ("gru", "module"):
        name = sanitize_name(str(header.get("name")))
        return ModuleWeights.from_tensors(rules, header["network"], name, tensors)
    try:
        if header.get("network") == TabularWeights.network:
            return TabularWeights.from_tensors(rules, tensors)
        weights = Weights.from_tensors(rules, header.get("network", ""), tensors)
        return replace(weights, greedy=header.get("greedy", False))
    except (ValueError, zlib.error) as error:
        raise ValueError(f"{file} is damaged: {error}") from error


def _write_weights(path: PathLike, rules: Rules, tensors: Tensors, **header: Any) -> None:
    write_tensors(_get_weights_path(path), "weights", WEIGHTS_FORMAT, rules, tensors, **header)


def _get_weights_path(path: PathLike) -> Path:
    path = Path(path).expanduser()
    return path / WEIGHTS_FILE if path.is_dir() else path


def get_observation_keys(observations: NDArray[np.uint8]) -> NDArray[np.bytes_]:
    """View each row as one byte string, which NumPy can sort and search."""
    return np.ascontiguousarray(observations).view(f"S{observations.shape[1]}")[:, 0]


def _decompress(tensors: Tensors, name: str, dtype: DTypeLike, column_count: int) -> NDArray[Any]:
    decompressor = zlib.decompressobj()
    content = decompressor.decompress(bytes(tensors.get(name, b"")), MAX_BYTES)
    if not decompressor.eof:
        raise ValueError(f"{name} is missing, truncated or over {MAX_BYTES >> 20} MiB")
    return np.frombuffer(content, dtype).reshape(column_count, -1).T


def _to_float32(values: Any, label: str) -> NDArray[np.float32]:
    if hasattr(values, "detach"):  # a torch tensor, on any device and of any precision
        values = values.detach().cpu().float().numpy()
    array = np.asarray(values)
    if array.dtype.kind not in "fiu":
        raise ValueError(f"{label} must be numeric, not {values!r:.80}")
    if not (abs(array) < np.float32(_MAX_WEIGHT)).all():
        raise ValueError(f"{label} has values that are not finite or exceed {_MAX_WEIGHT:g}")
    return array.astype(np.float32, order="C")
