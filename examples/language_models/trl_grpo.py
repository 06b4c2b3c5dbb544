"""GRPO with TRL. A reply's reward is its exact expected outcome against the equilibrium.

    python examples/language_models/trl_grpo.py HuggingFaceTB/SmolLM2-135M-Instruct

Training needs a GPU to be practical.
"""

import os
import sys

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when huggingface_hub is imported

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from battle_pairs_env import Rules
from battle_pairs_env.evaluation import exact_exploitability
from battle_pairs_env.text import ScoredTextAgent, TransformersScorer, make_dataset, parse_action

RULES = Rules.of("house", ranks="9A", hand_size=3)
INVALID_REPLY_REWARD = -1.5  # below any outcome


def compute_rewards(completions, actions, values, **_):
    """TRL passes the data set's columns as keywords, with one entry per completion."""
    chosen = [parse_action(completion[-1]["content"], RULES) for completion in completions]
    return [
        row_values[legal.index(action)] if action in legal else INVALID_REPLY_REWARD
        for action, legal, row_values in zip(chosen, actions, values, strict=True)
    ]


def to_chat_dataset(rows):
    return Dataset.from_list(
        [row | {"prompt": [{"role": "user", "content": row["prompt"]}]} for row in rows]
    )


def train(model, output_directory="runs/grpo", **overrides):
    settings = {
        "learning_rate": 1e-5,
        "max_completion_length": 16,
        "use_cpu": not torch.cuda.is_available(),
        "bf16": torch.cuda.is_available(),
        "report_to": "none",
    }
    splits = make_dataset(RULES)
    trainer = GRPOTrainer(
        model,
        reward_funcs=compute_rewards,
        args=GRPOConfig(output_directory, **settings | overrides),
        train_dataset=to_chat_dataset(splits["train"]),
        eval_dataset=to_chat_dataset(splits["test"]),
    )
    trainer.train()
    return trainer


def measure_exploitability(trainer):
    score = TransformersScorer(trainer.model.eval(), trainer.processing_class)
    return exact_exploitability(ScoredTextAgent(RULES, score), RULES)


if __name__ == "__main__":
    trainer = train(sys.argv[1])
    print("held-out reward:", trainer.evaluate()["eval_reward"])
    print("exploitability:", measure_exploitability(trainer))
