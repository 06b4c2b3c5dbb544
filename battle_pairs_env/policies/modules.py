"""Torch modules: building and calling them, and saving and loading their weights."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from battle_pairs_env._util.arrays import Features
from battle_pairs_env._util.user_code import get_code_name, load_code, wrap_user_errors
from battle_pairs_env.game import Game
from battle_pairs_env.policies.networks.gru import GRU
from battle_pairs_env.policies.state_dicts import decode_state_dict, encode_state_dict
from battle_pairs_env.policies.weights import ModuleWeights
from battle_pairs_env.rules import Rules

#: A module, a function or class that makes one from the rules, or FILE.py:NAME for either.
type NetworkLike = nn.Module | Callable[[Rules], nn.Module] | str

_PROBE_TICK_COUNT, _PROBE_TICK_STRIDE = 6, 4
#: Relative to the largest output. A GPU may multiply in TF32, which rounds at about 1e-3.
_RELATIVE_TOLERANCE = 0.01
_MIN_OUTPUT_SCALE = 1e-3
#: A larger logit is a constant that masks an action, and must not widen the tolerance.
_MASKED_LOGIT_MAGNITUDE = 1e3


def build_module(network: NetworkLike, rules: Rules, seed: int = 0) -> nn.Module:
    """Return a new module on the CPU, validated by one call. Torch's random state is preserved."""
    source: Any = load_code(network) if isinstance(network, str) else network
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        with wrap_user_errors(f"making the network {get_code_name(source)} from the rules"):
            module = deepcopy(source) if isinstance(source, nn.Module) else source(rules)
        if not isinstance(module, nn.Module):
            raise ValueError(
                f"{get_code_name(source)} must make a torch module, not {module!r:.80}"
            )
        # This call also gives lazy layers their shapes.
        features = torch.from_numpy(Game(rules, seed=0).observations()[0])
        state = make_initial_state(module, len(features), "cpu") if is_recurrent(module) else None
        call_finite(module.cpu().eval(), rules, features, state)
    return module


def is_recurrent(module: nn.Module) -> bool:
    return hasattr(module, "initial_state")


def make_initial_state(module: Any, row_count: int, device: str) -> Tensor:
    """Return a recurrent module's state at a deal."""
    # Tensors that it creates start on `device`, since a copy from the host would wait for a GPU.
    with (
        wrap_user_errors(f"initial_state of the network {get_code_name(module)}"),
        torch.device(device),
    ):
        state = module.initial_state(row_count)
    if not isinstance(state, Tensor) or state.shape[:1] != (row_count,):
        raise ValueError(
            f"initial_state({row_count}) of the network {get_code_name(module)} must return one "
            f"tensor whose first axis has {row_count} entries; stack several along another axis"
        )
    return state.to(device)


def call_module(
    module: nn.Module, rules: Rules, features: Tensor, state: Tensor | None
) -> tuple[Tensor, ...]:
    """Return the checked logits [rows, actions], values [rows] and, given a state, the next."""
    name, row_count = f"the network {get_code_name(module)}", len(features)
    with wrap_user_errors(name):
        outputs = module(features) if state is None else module(features, state)
    shapes = {"logits": (row_count, rules.num_actions), "values": (row_count,)}
    shapes |= {} if state is None else {"a state": tuple(state.shape)}
    if not isinstance(outputs, tuple | list) or len(outputs) != len(shapes):
        raise ValueError(f"{name} must return {' and '.join(shapes)}, as a tuple")
    for (label, shape), output in zip(shapes.items(), outputs, strict=True):
        actual = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        if actual != shape:
            raise ValueError(f"{name} must return {label} of shape {shape}, not {actual}")
    return outputs[0].float(), outputs[1].float(), *outputs[2:]


def call_finite(
    module: nn.Module, rules: Rules, features: Tensor, state: Tensor | None
) -> tuple[Tensor, ...]:
    """As `call_module`, but also refuse NaN and infinity, for which a GPU's host must wait."""
    outputs = call_module(module, rules, features, state)
    for label, output in zip(("logits", "values", "a state"), outputs, strict=False):
        if not output.sum().isfinite():  # much faster than testing each element
            raise ValueError(
                f"the network {get_code_name(module)} returned {label} with NaN or infinity"
            )
    return outputs


def mask_log_softmax(logits: Tensor, masks: Tensor) -> Tensor:
    """Return log-probabilities, which are -1e9 at masked actions so that 0 * log(0) is 0."""
    return logits.add(masks.view(torch.int8) - 1, alpha=1e9).log_softmax(-1)  # `where` is slower


def capture_module_weights(module: nn.Module, rules: Rules) -> ModuleWeights:
    """Copy the state of `module`, with its eval-mode outputs on fixed features.

    The module may be on any device. Its state, its mode and torch's random state are preserved.
    """
    name, features = get_code_name(module), _make_probe_features(rules)
    state = encode_state_dict(module)
    # The difference between two passes measures the noise of a stochastic module.
    outputs = _compute_probe_outputs(module, rules, features, pass_count=2)
    network = "gru" if type(module) is GRU else "module"
    return ModuleWeights(rules, network, name, state, {"features": features, "outputs": outputs})


def load_module_weights(module: nn.Module, weights: ModuleWeights) -> None:
    """Load `weights` into `module`. Raise a ValueError unless it reproduces the stored outputs."""
    name, state = get_code_name(module), decode_state_dict(weights.state)
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        raise ValueError(
            f"the state was saved from {weights.name}, and does not fit {name}: {cause}"
        ) from error
    if not weights.probe:
        return
    expected, repeated = weights.probe["outputs"]
    actual = _compute_probe_outputs(module, weights.rules, weights.probe["features"], 1)[0]
    magnitudes, differences = abs(expected), abs(actual - expected)
    scale = magnitudes.max(where=magnitudes < _MASKED_LOGIT_MAGNITUDE, initial=_MIN_OUTPUT_SCALE)
    noise = abs(repeated - expected).max()
    if (differences > _RELATIVE_TOLERANCE * magnitudes.clip(min=scale) + 3 * noise).any():
        raise ValueError(
            f"the network {name} does not reproduce the outputs that were saved with the weights "
            f"of {weights.name} (they differ by up to {differences.max():.3g}). Either its class, "
            "code or constructor arguments differ, or it uses a random or learned value that is "
            "not in its state_dict; store such a tensor with register_buffer"
        )


def check_reloadable(network: NetworkLike, weights: ModuleWeights) -> None:
    """Raise a ValueError unless a new module from `network` reproduces the outputs in `weights`."""
    try:
        load_module_weights(build_module(network, weights.rules), weights)
    except ValueError as error:
        raise ValueError(f"a later load of these weights would fail: {error}") from error


@cache
def _make_probe_features(rules: Rules) -> Features:
    """Return [ticks, seats, features] from seeded random play."""
    game, rng, features = Game(rules, seed=0), random.Random(0), []
    for _ in range(_PROBE_TICK_COUNT * _PROBE_TICK_STRIDE):
        features.append(game.observations()[0].copy())
        game.step([rng.choice(game.legal_actions(seat)) for seat in range(rules.num_players)])
        if game.done:
            game.reset()
    return np.stack(features[::_PROBE_TICK_STRIDE])


@torch.no_grad()
def _compute_probe_outputs(
    module: nn.Module, rules: Rules, features: Features, pass_count: int
) -> Features:
    """Return [pass_count, ticks * seats, actions + 1]: each row's logits, then its value."""
    device = next(chain(module.parameters(), module.buffers()), torch.empty(0)).device
    rows = []
    with _evaluate_without_side_effects(module, device):
        for _ in range(pass_count):
            inputs, state = torch.tensor(features, device=device), None
            if is_recurrent(module):
                state = make_initial_state(module, inputs.shape[1], str(device))
            for batch in [inputs.flatten(0, 1)] if state is None else inputs:
                logits, values, *next_state = call_finite(module, rules, batch, state)
                state = next_state[0] if next_state else None
                rows.append(torch.column_stack([logits, values]))
    return torch.cat(rows).unflatten(0, (pass_count, -1)).numpy(force=True)


@contextmanager
def _evaluate_without_side_effects(module: nn.Module, device: torch.device) -> Iterator[None]:
    """Enter eval mode. On exit, restore the modes, the `state_dict` and torch's random state."""
    modes = {submodule: submodule.training for submodule in module.modules()}
    state = deepcopy(module.state_dict())  # a running normalizer may update in eval mode too
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(0)
        try:
            module.eval()
            yield
        finally:
            module.train(modes[module])
            for submodule, is_training in modes.items():
                submodule.training = is_training
            with wrap_user_errors(f"loading the state_dict of the network {get_code_name(module)}"):
                module.load_state_dict(state)
