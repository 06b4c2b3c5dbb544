"""Every training option, with its default, its help text and its limits."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from battle_pairs_env.agents.loading import AgentLike
from battle_pairs_env.internal import (
    check_choice,
    check_int,
    check_options,
    choice_option,
    float_option,
    int_option,
    is_code_reference,
    option,
    set_frozen_field,
    validate_keys,
)
from battle_pairs_env.policies.encoders import NETWORKS
from battle_pairs_env.rules import REWARD_MODES, RULE_KEYWORDS

BUILTIN_NETWORKS = (*NETWORKS, "gru")
_FUNCTION = "FILE.py:NAME of a function"
DEFAULT_SECONDS = 20.0
DEFAULT_POOL_SHARE = 0.5
#: A GPU deals finished games again, which duplicate deals would prevent.
DEFAULT_DUPLICATES = {"cpu": 8, "cuda": 1}
#: The buffers take about 60 kB for each two-player game.
MAX_GAMES = {"cpu": 65_536, "cuda": 524_288}
#: The default batch gives at least 700 iterations on the full deck, within these limits.
_BUDGET_STEPS_PER_GAME, _MIN_DEFAULT_GAMES = 50_000, 128
_MAX_DEFAULT_GAMES = {"cpu": 2048, "cuda": 131_072}
#: Only for choosing the batch of a budget in seconds.
_NOMINAL_STEPS_PER_SECOND = {"cpu": 300_000, "cuda": 50_000_000}


def _check_agent(name: str, value: Any) -> Any:
    return value  # `load_agent` checks it, once the rules are known


def check_agent_list(name: str, value: Any) -> tuple[Any, ...]:
    "Accept one agent, a list of them, or names and paths with commas between."
    if isinstance(value, Mapping):
        raise ValueError(f"{name} must be a list: the pool chooses its own weights")
    if isinstance(value, str) and not os.path.exists(os.path.expanduser(value)):
        return tuple(part.strip() for part in value.split(",") if part.strip())
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _check_code(name: str, value: Any) -> Any:
    "Accept a function, a class or a module, or the text that names one. Nothing is loaded."
    if callable(value) or is_code_reference(value):
        return value
    raise ValueError(f"{name} must be a function, FILE.py:NAME or MODULE:NAME, not {value!r:.80}")


def _check_network(name: str, value: Any) -> Any:
    if isinstance(value, str) and ":" not in value:
        return check_choice(f"{name}, unless it is FILE.py:NAME,", value, BUILTIN_NETWORKS)
    return _check_code(name, value)


def _check_device(name: str, value: Any) -> str:
    return str(value).strip().lower()


@dataclass(frozen=True)
class Config:
    "How to train. A step is one tick of one seat that the learner controls."

    steps: int | None = int_option(None, "stop after this many steps", 1)
    seconds: float | None = float_option(
        None, "stop after this long (20, without steps)", 0.001, 1e8
    )
    seed: int = int_option(0, "with a budget in steps, fixes the weights", 0)

    network: Any = option(
        "ranks",
        str,
        _check_network,
        "ranks, which shares weights across ranks; mlp; gru; or your own as FILE.py:NAME",
    )
    width: int = int_option(64, "units in each hidden layer", 1, 4096)
    depth: int = int_option(2, "hidden layers", 1, 16)
    critic: str = choice_option(
        "seat", "state makes it centralised: it sees all cards", ("seat", "state")
    )
    start_from: AgentLike | None = option(
        None, str, _check_agent, "an agent to copy or imitate before training"
    )

    reward: str = choice_option("shaped", "shaped, outcome or points", REWARD_MODES)
    games: int | None = int_option(
        None, "games in each iteration (128, or more for a large budget)", 1
    )
    duplicates: int | None = int_option(
        None, "games on each deal, for a leave-one-out baseline (8; 1 on a GPU)", 1, 64
    )
    epochs: int = int_option(1, "passes over each iteration's decisions", 1, 100)
    minibatches: int = int_option(6, "updates in each epoch", 1, 4096)
    learning_rate: float = float_option(3e-3, "Adam's learning rate; it decays linearly to 0", 0, 1)
    clip: float = float_option(0.2, "PPO's clip range", 0, 10)
    head_start: float = float_option(
        4.0, "multiplies the first learning rate, and its square the first clip range", 1, 100
    )
    gae_lambda: float = float_option(0.9, "GAE's lambda", 0, 1)
    value_weight: float = float_option(0.5, "value loss coefficient", 0, 100)
    entropy: float = float_option(0.03, "entropy coefficient at the start", 0, 10)
    final_entropy: float = float_option(0.005, "entropy coefficient at the end", 0, 10)
    barrier: float = float_option(
        0.015, "log-barrier coefficient; keeps legal actions from zero probability", 0, 1
    )
    kl: float = float_option(
        0.0, "coefficient of MMD's KL penalty toward an earlier policy", 0, 100
    )
    kl_every: int = int_option(1, "iterations between updates of that earlier policy", 1)
    policy_lag: int = int_option(
        0, "1 plays the next games on a second core during each update", 0, 1
    )

    pool_share: float = float_option(
        None, "fraction of games against the opponent pool (0; 0.5 with opponents)", 0, 1
    )
    opponents: Any = option(
        None, str, check_agent_list, "the pool's fixed agents, with commas between (patient)"
    )
    snapshots: int = int_option(8, "past policies that the pool keeps", 0, 256)

    loss_function: Any = option(None, str, _check_code, f"{_FUNCTION} that replaces PPO's loss")
    extra_loss: Any = option(None, str, _check_code, f"{_FUNCTION} that adds to the loss")
    reward_function: Any = option(None, str, _check_code, f"{_FUNCTION} that replaces the rewards")
    callback: Any = option(None, str, _check_code, f"{_FUNCTION} to call after each iteration")

    device: str = option("cpu", str, _check_device, "cpu, cuda or cuda:N")
    threads: int = int_option(1, "CPU threads of torch, and of a large batch of games", 1, 256)
    evaluations: int = int_option(10, "evaluations against the scripts during the run", 0, 10_000)
    checkpoint_seconds: float = float_option(30.0, "longest time between checkpoints", 0, 1e6)

    def __post_init__(self) -> None:
        check_options(self)
        if self.steps is not None and self.seconds is not None:
            raise ValueError("give `steps` or `seconds`, not both")
        if self.steps is None and self.seconds is None:
            set_frozen_field(self, "seconds", DEFAULT_SECONDS)
        kind = "cuda" if "cuda" in self.device else "cpu"
        games = self._choose_game_count(kind) if self.games is None else self.games
        if self.duplicates is None:
            set_frozen_field(self, "duplicates", DEFAULT_DUPLICATES[kind])
        set_frozen_field(self, "games", check_int(f"`games` on {kind}", games, 1, MAX_GAMES[kind]))
        if self.pool_share is None:
            set_frozen_field(self, "pool_share", DEFAULT_POOL_SHARE if self.opponents else 0.0)
        if self.pool_share and self.opponents is None:
            set_frozen_field(self, "opponents", ("builtin:patient",))
        if self.pool_share and not (self.opponents or self.snapshots):
            raise ValueError("`pool_share` needs `opponents` or `snapshots` to fill the pool")
        supports_lag = self.network in NETWORKS and kind == "cpu" and not self.reward_function
        if self.policy_lag and not supports_lag:
            raise ValueError(
                "`policy_lag` needs the ranks or mlp network on the CPU, and no `reward_function`"
            )
        for name, requirement in find_inactive_options(vars(self)).items():
            if getattr(self, name) not in (getattr(Config, name), ()):
                raise ValueError(
                    f"`{name}={getattr(self, name)!r:.80}` does nothing without {requirement}"
                )

    @property
    def num_games(self) -> int:
        "The games in each iteration."
        assert self.games is not None
        return self.games

    @property
    def duplicate_count(self) -> int:
        "The games on each deal."
        return min(self.duplicates or 1, self.num_games)

    @property
    def uses_reference_policy(self) -> bool:
        "Whether a loss is given the log-probabilities of an earlier policy."
        return bool(self.kl or self.loss_function)

    @property
    def has_user_code(self) -> bool:
        "Whether an iteration runs any code of the user's."
        hooks = self.loss_function, self.extra_loss, self.reward_function
        return self.network not in BUILTIN_NETWORKS or any(hook is not None for hook in hooks)

    def progress(self, steps: int, seconds: float) -> float:
        "The fraction of the budget that is spent."
        return min(1.0, steps / self.steps if self.steps else seconds / (self.seconds or 1))

    def _choose_game_count(self, kind: str) -> int:
        "Return a power of two that grows with the budget."
        steps = self.steps or (self.seconds or 0) * _NOMINAL_STEPS_PER_SECOND[kind]
        games = max(steps // _BUDGET_STEPS_PER_GAME, _MIN_DEFAULT_GAMES)
        return min(1 << int(games).bit_length() - 1, _MAX_DEFAULT_GAMES[kind])


def find_inactive_options(options: Mapping[str, Any]) -> dict[str, str]:
    "Return the options that the others leave with no effect, each with what it needs."
    has_reference_policy = options["kl"] or options.get("loss_function")
    duplicates, update_count = options["duplicates"], options["epochs"] * options["minibatches"]
    fits_duplicates = duplicates <= options["games"] or duplicates == DEFAULT_DUPLICATES["cpu"]
    requirements = {
        "width": ("a built-in network", options["network"] in BUILTIN_NETWORKS),
        "depth": ("a built-in network", options["network"] in BUILTIN_NETWORKS),
        "critic": ("the ranks or mlp network", options["network"] in NETWORKS),
        "opponents": ("a `pool_share` above 0", options["pool_share"]),
        "snapshots": ("a `pool_share` above 0", options["pool_share"]),
        "kl_every": ("a `kl` above 0 or a `loss_function`", has_reference_policy),
        "duplicates": ("at least as many games", fits_duplicates),
        # In the first update of an iteration, every probability ratio is 1.
        "clip": ("more than one minibatch or epoch", update_count > 1 or options.get("policy_lag")),
    }
    return {name: requirement for name, (requirement, is_met) in requirements.items() if not is_met}


def split_options(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    "Return the keywords of `train` that are rules, and those that are fields of `Config`."
    field_names = [entry.name for entry in fields(Config)]
    validate_keys(keywords, [*field_names, *RULE_KEYWORDS], "training option")
    settings = {name: value for name, value in keywords.items() if name in RULE_KEYWORDS}
    return settings, {name: value for name, value in keywords.items() if name in field_names}
