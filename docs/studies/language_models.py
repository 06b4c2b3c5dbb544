"""A small language model's exact exploitability, before and after fine-tuning.

    make .venv-text/ready
    .venv-text/bin/python docs/studies/language_models.py CACHE_DIRECTORY [PART ...]

The parts are two_ranks, mini and fine_tuning. Scoring resumes from the cache directory.
"""

import copy
import os
import sys
from itertools import batched
from pathlib import Path

import numpy as np
from results import load_study, record_entry
from scipy.special import softmax

from battle_pairs_env import Rules
from battle_pairs_env.evaluation import (
    compute_action_values,
    exact_exploitability,
    solve_equilibrium,
)
from battle_pairs_env.text import PROMPT_VERSION, ScoredTextAgent, TransformersScorer, make_dataset

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DECKS = {"two ranks": Rules.of("house", ranks="9A", hand_size=3), "mini": Rules.of("mini")}
TRAINED_LAYER_COUNT, EPOCH_COUNT, BATCH_SIZE, LEARNING_RATE = 3, 12, 16, 3e-4


def load_scorer():
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    return TransformersScorer(model, AutoTokenizer.from_pretrained(MODEL))


def record_policy(deck, label, agent, splits, get_probabilities):
    """`get_probabilities` maps a row of `splits` to the agent's probabilities of its replies."""
    rules = DECKS[deck]
    entry = {
        "prompt_version": PROMPT_VERSION,
        "exploitability": exact_exploitability(agent, rules),
        "win_rate": (1 + compute_action_values(agent, "random", rules).value) / 2,
    }
    for split, rows in splits.items():
        losses = [max(row["values"]) - get_probabilities(row) @ row["values"] for row in rows]
        entry[split] = {"row_count": len(rows), "value_loss": np.mean(losses)}
    rows = [row for rows in splits.values() for row in rows if row["replies"][0] == "[wait]"]
    entry["wait_probability"] = np.mean([get_probabilities(row)[0] for row in rows])
    record_entry("language_models", f"{deck}: {label}", entry)


def record_model(deck, label, scorer, splits, cache_path=None):
    agent = ScoredTextAgent(DECKS[deck], scorer, cache_path=cache_path, name=MODEL)

    def get_probabilities(row):
        return softmax(agent.transcript.records[row["prompt"], None]["log_probabilities"])

    record_policy(deck, label, agent, splits, get_probabilities)


def measure_pretrained_model(deck, cache_path):
    equilibrium = solve_equilibrium(DECKS[deck]).agent
    splits = make_dataset(DECKS[deck], equilibrium)
    record_policy(
        deck, "random", "random", splits, lambda row: softmax(np.zeros(len(row["values"])))
    )
    record_policy(
        deck, "equilibrium", equilibrium, splits, lambda row: np.array(row["probabilities"])
    )
    record_model(deck, "pretrained", load_scorer(), splits, cache_path)


def compute_loss(scorer, rows):
    """The cross-entropy from the equilibrium to the model's policy over the legal replies."""
    prompts, replies = [row["prompt"] for row in rows], [row["replies"] for row in rows]
    losses = [
        -scores.log_softmax(0) @ scores.new_tensor(row["probabilities"])
        for scores, row in zip(
            scorer.compute_log_probabilities(prompts, replies), rows, strict=True
        )
    ]
    return sum(losses) / len(losses)


def fine_tune(scorer, rows):
    """Train the last layers. The batches are fixed, so the frozen layers run once for each."""
    import torch

    rng, layers = np.random.default_rng(0), scorer.model.model.layers[-TRAINED_LAYER_COUNT:]
    batches, hidden_states = list(batched(rng.permutation(rows), BATCH_SIZE, strict=False)), []
    hook = layers[0].register_forward_pre_hook(lambda _, args: hidden_states[-1].append(args[0]))
    with hook, torch.no_grad():
        for batch in batches:
            hidden_states.append([])
            compute_loss(scorer, batch)

    # A copy with only the last layers, whose embedding returns the stored hidden states.
    head, pending_states = copy.deepcopy(scorer.model).requires_grad_(False), []
    head.model.layers = head.model.layers[-TRAINED_LAYER_COUNT:].requires_grad_()
    head.config.num_hidden_layers = TRAINED_LAYER_COUNT
    for index, layer in enumerate(head.model.layers):
        layer.self_attn.layer_idx = index
    head.model.embed_tokens.register_forward_hook(lambda *_: pending_states.pop(0))

    optimizer = torch.optim.Adam(head.model.layers.parameters(), LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, EPOCH_COUNT * len(batches))
    for epoch in range(EPOCH_COUNT):
        losses = []
        for index in rng.permutation(len(batches)):
            pending_states += hidden_states[index]
            loss = compute_loss(TransformersScorer(head, scorer.tokenizer), batches[index])
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(head.model.layers.parameters(), 1)
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}", flush=True)
    layers.load_state_dict(head.model.layers.state_dict())


def measure_fine_tuned_model():
    scorer, splits = load_scorer(), make_dataset(DECKS["two ranks"])
    fine_tune(scorer, splits["train"])
    record_model("two ranks", "fine-tuned", scorer, splits)


def tabulate_results():
    header = ["Deck: policy", "Exploitability", "Win rate", "Loss, train", "Loss, test"]
    entries, labels = load_study("language_models"), ("random", "pretrained", "fine-tuned")
    keys = [f"{deck}: {label}" for deck in DECKS for label in labels]
    return header, [
        [
            key,
            f"{entry['exploitability']:.4f}",
            f"{entry['win_rate']:.1%}",
            *(f"{entry[split]['value_loss']:.3f}" for split in ("train", "test")),
        ]
        for key in keys
        if (entry := entries.get(key))
    ]


if __name__ == "__main__":
    cache_directory = Path(sys.argv[1])
    parts = {
        "two_ranks": lambda: measure_pretrained_model(
            "two ranks", cache_directory / "two_rank.jsonl"
        ),
        "mini": lambda: measure_pretrained_model("mini", cache_directory / "mini.jsonl"),
        "fine_tuning": measure_fine_tuned_model,
    }
    for part in sys.argv[2:] or parts:
        parts[part]()
