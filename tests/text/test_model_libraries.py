"""transformers, TRL and verifiers, which are in requirements/text.txt."""

import asyncio
import importlib
import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read when huggingface_hub is imported

import numpy as np
import pytest
import tokenizers
import torch
import transformers

from battle_pairs_env import Game, Rules
from battle_pairs_env.evaluation import exact_exploitability
from battle_pairs_env.text import TransformersScorer, format_prompt, format_rules, scoring

ROOT = Path(__file__).parents[2]
RULES = Rules.of("house", ranks="9A", hand_size=3)
REPLIES = ["[wait]", "[pair of 9]", "[pair of A]"]
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}


@pytest.fixture
def import_example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/language_models")
    return importlib.import_module


def make_tokenizer(atomic_replies=()):
    """A word-level tokenizer, in which each of `atomic_replies` is one token."""
    text = f"{format_rules(RULES)} {format_prompt(Game(rules=RULES, seed=0).observation(0), RULES)}"
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token="<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    trainer = tokenizers.trainers.WordLevelTrainer(special_tokens=["<unk>", "<end>"])
    backend.train_from_iterator([text, *REPLIES], trainer)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<end>", pad_token="<end>"
    )
    tokenizer.add_tokens(list(atomic_replies))
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }} ; {% endfor %}"
    return tokenizer


def make_model(model_type, tokenizer, **settings):
    torch.manual_seed(0)
    settings |= {"vocab_size": len(tokenizer), "bos_token_id": 1, "eos_token_id": 1}
    if model_type in ("llama", "mistral"):
        settings |= {"intermediate_size": 64, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(model_type, **SIZES | settings)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@pytest.mark.parametrize(
    ("model_type", "settings", "uses_trie"),
    [
        ("llama", {}, True),
        ("llama", {"_attn_implementation": "eager"}, True),
        ("gpt2", {}, True),
        ("mistral", {"sliding_window": 4}, False),
        ("bloom", {}, False),
    ],
)
def test_scorer_equals_the_models_own_loss(monkeypatch, model_type, settings, uses_trie):
    monkeypatch.setattr(scoring, "_CHUNK_SIZE", 7)
    tokenizer, rng = make_tokenizer(), np.random.default_rng(0)
    model = make_model(model_type, tokenizer, initializer_range=0.3, **settings)
    prompts = [
        "Your hand " * 5 + " ".join(rng.choice(["9", "A"], size)) for size in [*range(8)] * 2
    ]
    candidates = [[*REPLIES[: 1 + index % 3], "wait"] for index in range(len(prompts))]
    scorer = TransformersScorer(model, tokenizer)
    assert scorer._supports_trie() == uses_trie
    for prompt, replies, scores in zip(
        prompts, candidates, scorer(prompts, candidates), strict=True
    ):
        for reply, score in zip(replies, scores, strict=True):
            input_ids = torch.tensor([tokenizer(f"{prompt} ; {reply}")["input_ids"]])
            labels, token_count = input_ids.clone(), len(tokenizer.tokenize(reply))
            labels[:, :-token_count] = -100
            expected = -token_count * model(input_ids, labels=labels).loss.item()
            assert score == pytest.approx(expected, abs=1e-4)


def test_scorer_rejects_training_mode():
    tokenizer = make_tokenizer()
    with pytest.raises(ValueError, match=r"model\.eval"):
        TransformersScorer(make_model("gpt2", tokenizer).train(), tokenizer)(["A"], [REPLIES])


def test_grpo_example_raises_the_held_out_reward(import_example, tmp_path):
    example = import_example("trl_grpo")
    replies = [f"[{kind} {rank}]" for kind in ("single", "pair of", "triplet of") for rank in "9A"]
    tokenizer = make_tokenizer(["[wait]", *replies])
    tokenizer.chat_template = "{{ messages[0].content[-60:] }}"
    tokenizer.save_pretrained(tmp_path)
    make_model("llama", tokenizer).save_pretrained(tmp_path)
    trainer = example.train(
        str(tmp_path),
        str(tmp_path / "output"),
        max_steps=40,
        per_device_train_batch_size=64,
        per_device_eval_batch_size=64,
        learning_rate=0.01,
        max_completion_length=1,
        logging_steps=5,
        eval_on_start=True,
    )
    initial_reward = trainer.state.log_history[0]["eval_reward"]
    assert trainer.evaluate()["eval_reward"] > initial_reward + 0.5
    assert 0 < example.measure_exploitability(trainer) < 1


class StandInHandler(BaseHTTPRequestHandler):
    """A chat completions endpoint. The model "legal" replies with the last legal action."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.conversations.append(request["messages"])
        replies = re.findall(r"\[.*?\]", request["messages"][-1]["content"])
        content = f"I choose {replies[-1]}." if request["model"] == "legal" else "Hello."
        choice = {"index": 0, "finish_reason": "stop"}
        choice["message"] = {"role": "assistant", "content": content}
        response = {"id": "0", "object": "chat.completion", "created": 0, "choices": [choice]}
        body = json.dumps(response | {"model": request["model"]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    with ThreadingHTTPServer(("127.0.0.1", 0), StandInHandler) as server:
        server.conversations = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("model", ["legal", "unreadable"])
def test_verifiers_example_rewards_each_seat_with_its_outcome(import_example, server, model):
    example, base_url = (
        import_example("verifiers_selfplay"),
        f"http://127.0.0.1:{server.server_port}",
    )
    episodes, expected_prompts = asyncio.run(example.play_episodes(f"{base_url}/v1", model)), []
    assert len(episodes) == 4
    for seed, episode in enumerate(episodes):
        assert episode.ok, (episode.errors, [trace.last_error for trace in episode.traces])
        game = Game(variant="mini", seed=seed)
        while not game.done:
            actions = [game.legal_actions(seat)[-1] for seat in range(2)]
            for seat in range(2):
                if len(game.legal_actions(seat)) > 1:
                    expected_prompts.append(format_prompt(game.observation(seat), game.rules))
                    actions[seat] = actions[seat] if model == "legal" else 1  # a single 2 is masked
            game.step(actions)
        results = game.results()
        traces = sorted(episode.traces, key=lambda trace: trace.agent.name)
        outcome = results[0]["won"] - results[1]["won"]
        assert [trace.reward for trace in traces] == [outcome, -outcome]
        for trace, result in zip(traces, results, strict=True):
            assert trace.metrics["broken_rules"] == result["broken_rules"]
    prompts = [messages[-1]["content"] for messages in server.conversations]
    assert sorted(prompts) == sorted(expected_prompts)
    assert {messages[0]["content"] for messages in server.conversations} == {
        format_rules(game.rules)
    }


def test_manual_gives_the_published_exploitability(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, namespace = (ROOT / "docs/language_models.md").read_text("utf-8"), {}
    for block in re.findall(r"^```py(?:thon)?\n(.*?)^```", page, re.M | re.S):
        exec(block, namespace)
    results = json.loads((ROOT / "docs/results/language_models.json").read_text("utf-8"))
    actual = exact_exploitability(namespace["scored_agent"], RULES)
    assert actual == pytest.approx(results["two ranks: pretrained"]["exploitability"], abs=1e-5)
