"""Agents that query a language model, for a reply or for the scores of the legal replies."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from battle_pairs_env._util.arrays import Actions, Masks, Observations, Probabilities
from battle_pairs_env._util.checks import check_bool
from battle_pairs_env._util.paths import PathLike
from battle_pairs_env.agents.base import Agent, OneHotAgent
from battle_pairs_env.rules import Rules
from battle_pairs_env.text.prompts import RETRY_NOTICE, format_full_prompts, list_legal_replies
from battle_pairs_env.text.replies import parse_action
from battle_pairs_env.text.transcripts import Record, Transcript


class TextAgent(OneHotAgent):
    """Plays the action that a language model's reply names.

    An unreadable reply is retried once, and then played as a masked action: a broken rule.

    Args:
        rules: such as `env.rules`.
        generate: takes a list of prompts, and returns or yields one reply for each, in order.
        deterministic: True declares that a prompt always gets the same reply, so that each is
            sent once. Otherwise every decision is a new sample.
        cache_path: a `.jsonl` file. Each reply is appended to it, and is never requested again.
        batch_size: the most prompts in one call.
        seed: determines the sample ids, by which a repeated run finds its replies in the cache.
        name: the label in results. Only records of this name are reused.
    """

    def __init__(
        self,
        rules: Rules,
        generate: Callable[[list[str]], Iterable[str | None]],
        *,
        deterministic: bool = False,
        cache_path: PathLike | None = None,
        batch_size: int = 64,
        seed: int | None = 0,
        name: str | None = None,
    ) -> None:
        super().__init__(rules, seed, name)
        self._generate = generate
        self._is_deterministic = check_bool("deterministic", deterministic)
        self.transcript = Transcript(self.name, cache_path, batch_size)

    @property
    def unreadable_replies(self) -> list[str]:
        """The replies in `transcript` that name no single action, retried ones too."""
        records = self.transcript.records.values()
        replies = [record["reply"] for record in records if "reply" in record]
        return [reply for reply in replies if parse_action(reply, self.rules) is None]

    def choose(self, observations: Observations, masks: Masks) -> Actions:
        """Return one action per row. The model is asked only where there is a choice."""
        actions, rows = masks.argmax(1), np.flatnonzero(masks.sum(1) > 1)
        prompts = format_full_prompts(observations[rows], masks[rows], self.rules)
        queries = {
            # 53 bits, because some JSON readers convert integers to float64.
            row: (prompt, 0 if self._is_deterministic else self.next_key() % 2**53)
            for row, prompt in zip(rows, prompts, strict=True)
        }
        for suffix in ("", RETRY_NOTICE):
            attempts = [(prompt + suffix, sample_id) for prompt, sample_id in queries.values()]
            records = self.transcript.fetch(attempts, self.rules, self._generate, self._make_fields)
            for row, record in zip(list(queries), records, strict=True):
                if (action := parse_action(record["reply"], self.rules)) is not None:
                    actions[row] = action
                    del queries[row]
        if queries:
            actions[list(queries)] = masks[list(queries)].argmin(1)
            message = "gave two unreadable replies, which is a broken rule; see unreadable_replies"
            warnings.warn(f"{self.name} {message}", stacklevel=1)
        return actions

    def _make_fields(self, prompt: str, reply: object) -> Record:
        # APIs return None for a filtered or truncated completion.
        if not isinstance(reply := "" if reply is None else reply, str):
            raise ValueError(f"`generate` must return strings, but returned {reply!r:.80}")
        return {"reply": reply, "action": parse_action(reply, self.rules)}


class ScoredTextAgent(Agent):
    """Plays each legal reply in proportion to a language model's probability of it.

    `score(prompts, candidates)` returns, for each prompt, a log-probability for each of its legal
    replies. Each distinct prompt is scored once, so make a new agent after the model changes.
    `cache_path`, `batch_size` and `name` are as for `TextAgent`.
    """

    def __init__(
        self,
        rules: Rules,
        score: Callable[[list[str], list[list[str]]], Iterable[Sequence[float]]],
        *,
        cache_path: PathLike | None = None,
        batch_size: int = 256,
        seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(rules, seed, name)
        self._score, self.transcript = score, Transcript(self.name, cache_path, batch_size)

    def policy(self, observations: Observations, masks: Masks) -> Probabilities:
        """Return the softmax of the legal replies' log-probabilities."""
        probabilities, rows = masks.astype(np.float64), np.flatnonzero(masks.sum(1) > 1)
        prompts = format_full_prompts(observations[rows], masks[rows], self.rules)
        candidates = dict(zip(prompts, map(list_legal_replies, masks[rows]), strict=True))
        records = self.transcript.fetch(
            [(prompt, None) for prompt in prompts],
            self.rules,
            lambda batch: self._score(batch, [list(candidates[prompt]) for prompt in batch]),
            lambda prompt, scores: _make_score_fields(candidates[prompt], scores),
        )
        for row, record in zip(rows, records, strict=True):
            probabilities[row, masks[row] != 0] = softmax(record["log_probabilities"])
        return probabilities


def _make_score_fields(candidates: list[str], scores: Any) -> Record:
    values = np.array(scores.tolist() if hasattr(scores, "tolist") else scores)
    has_shape = values.shape == (len(candidates),) and values.dtype.kind in "fi"
    if not has_shape or not np.isfinite(values.max()):
        raise ValueError(
            f"`score` must return one log-probability for each of {candidates}, none NaN or +inf "
            f"and at least one finite, but returned {scores!r:.80}"
        )
    # JSON has no -inf, so store the lowest float64.
    return {"candidates": candidates, "log_probabilities": np.nan_to_num(values).tolist()}
