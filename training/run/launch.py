"""`train`: from its arguments and the run directory to a learner that is ready to train."""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from battle_pairs_env.agents import Agent, load_agent
from battle_pairs_env.agents.loading import agent_imports_code
from battle_pairs_env.internal import limit_threads
from battle_pairs_env.jobs.provenance import check_resume_flags, ignore_state_changes
from battle_pairs_env.policies.encoders import NETWORKS
from battle_pairs_env.policies.tensor_files import read_header
from battle_pairs_env.policies.weights import CHECKPOINT_FILE
from battle_pairs_env.rules import Rules

from ..builtin_networks import count_parameters
from ..config import Config
from ..distributed import ProcessGroup, join_process_group
from ..ppo import Learner
from ..saved_options import BUDGET_OPTIONS
from .checkpoints import Checkpoint
from .directory import claim_run_directory
from .learner_state import load_resumed_opponent, require_saveable, restore_learner
from .loop import TrainingLoop
from .results import Run
from .setup import collect_code, record_setup, resolve_options


def train(
    out: str | os.PathLike[str] | None = None,
    rules: Rules | None = None,
    *,
    resume: bool = False,
    allow_changes: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Run:
    """Train an agent by self-play, and save it in the directory `out`.

    Args:
        out: a new or empty directory, unless `resume` is set. None makes one in runs/.
        rules: by default those of the resumed run, `start_from` or `opponents`, or else classic.
        resume: continue from the checkpoint in `out`, if it has one, until the budget is spent.
        allow_changes: resume although the code or the options differ, and record the changes.
        quiet: print nothing.
        options: the fields of `Config`, such as `seconds=20` or `steps=1_000_000`; and, in place
            of `rules`, `variant` and the settings that are to differ from that default.

    Ctrl-C saves a checkpoint and then raises KeyboardInterrupt.
    """
    check_resume_flags(out, resume, allow_changes)
    with join_process_group() as group, ExitStack() as stack:
        claim = claim_run_directory(out, resume)
        directory = group.run_on_rank(0, partial(stack.enter_context, claim))
        checkpoint = _load_newest_checkpoint(directory, group) if resume else None
        saved = checkpoint.setup if checkpoint else None
        rules, config = resolve_options(rules, options, saved, group)
        # An opponent may have moved, so `load_resumed_opponent` compares the agents themselves.
        ignored = (*BUDGET_OPTIONS, "opponents")
        setup = record_setup(rules, config, options, saved, directory, allow_changes, ignored)
        stack.enter_context(ignore_state_changes(collect_code(options | {"callback": None})))
        # Torch's threads spin as they wait, which is slow on a busy machine.
        stack.enter_context(limit_threads(config.threads))
        stack.enter_context(_explain_memory_errors(config))
        learner = _make_learner(rules, config, group, checkpoint)
        return TrainingLoop(directory, learner, setup, checkpoint, quiet).run()


def _load_newest_checkpoint(directory: Path, group: ProcessGroup) -> Checkpoint | None:
    """Look on every rank's machine, since another one may have had rank 0 before."""
    path = directory / CHECKPOINT_FILE
    # A damaged file counts as the newest, so that loading it reports the damage.
    steps = (read_header(path) or {}).get("steps", math.inf) if path.exists() else -1
    steps_by_rank = group.gather(steps)
    if (newest_steps := max(steps_by_rank)) < 0:
        return None
    return group.run_on_rank(steps_by_rank.index(newest_steps), partial(Checkpoint.load, path))


def _make_learner(
    rules: Rules, config: Config, group: ProcessGroup, checkpoint: Checkpoint | None
) -> Learner:
    def load_opponent(index: int, source: Any) -> Agent:
        load = partial(load_agent, source, rules)
        if checkpoint:
            load = partial(load_resumed_opponent, checkpoint, index, source)
        # Only rank 0 needs to have the files.
        is_path = isinstance(source, str | os.PathLike) and not agent_imports_code(source)
        return group.run_on_rank(0, load) if is_path else load()

    opponents = [load_opponent(*entry) for entry in enumerate(config.opponents or ())]
    if config.network in NETWORKS:  # counted first, since building it may take all the memory
        require_saveable(config, opponents, *count_parameters(rules, config))
    learner = Learner(rules, replace(config, opponents=opponents), group)
    if config.network not in NETWORKS:
        arrays = learner.model.capture_weights().tensors().values()
        require_saveable(config, opponents, sum(array.size for array in arrays))
    group.use_device(config.device)
    if checkpoint:
        restore_learner(learner, checkpoint)
    elif config.start_from is not None:
        group.run_on_rank(0, partial(learner.start_from, config.start_from))
    return learner


@contextmanager
def _explain_memory_errors(config: Config) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError, ValueError) as error:
        # On the CPU, torch raises a plain RuntimeError, which `wrap_user_errors` may have wrapped.
        from_torch = any(text in str(error) for text in ("allocate memory", "bad_alloc"))
        if not (from_torch or isinstance(error, MemoryError | torch.OutOfMemoryError)):
            raise
        raise MemoryError(
            f"lower `games` (now {config.games}), `width` ({config.width}) "
            f"or `depth` ({config.depth})"
        ) from error
