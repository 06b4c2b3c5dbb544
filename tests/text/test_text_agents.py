import json
import re

import numpy as np
import pytest

from battle_pairs_env import Game, Rules
from battle_pairs_env.evaluation import evaluate, exact_exploitability
from battle_pairs_env.text import PROMPT_VERSION, ScoredTextAgent, TextAgent

RULES = Rules.of("house", ranks="9A", hand_size=3)
#: The legal actions are a wait (0) and a pair of nines (21).
OBSERVATION = Game(rules=RULES, deal=["99AA", "AA99"]).observation(0)


class FakeModel:
    """Replies with the last legal action, and raises TimeoutError after `reply_limit` replies."""

    def __init__(self, reply_limit=None):
        self.prompts, self.batch_sizes, self.reply_limit = [], [], reply_limit

    def generate(self, prompts):
        self.batch_sizes.append(len(prompts))
        for prompt in prompts:
            if len(self.prompts) == self.reply_limit:
                raise TimeoutError
            self.prompts.append(prompt)
            yield re.findall(r"\[.*?\]", prompt)[-1]

    def score(self, prompts, candidates):
        self.prompts += prompts
        return [[-5.0] * len(replies) for replies in candidates]


def choose_last_legal_action(observation):
    return np.flatnonzero(observation["action_mask"])[-1]


def test_text_agent_plays_as_the_equivalent_function_in_batches():
    model = FakeModel()
    actual = evaluate(TextAgent(RULES, model.generate, batch_size=16), "random", games=60)
    expected = evaluate(choose_last_legal_action, "random", RULES, games=60)
    assert (actual.share, actual.points) == (expected.share, expected.points)
    assert max(model.batch_sizes) == 16


def test_deterministic_text_agent_is_asked_once_per_prompt():
    model = FakeModel()
    actual = exact_exploitability(TextAgent(RULES, model.generate, deterministic=True), RULES)
    assert actual == exact_exploitability(choose_last_legal_action, RULES)
    assert len(model.prompts) == len(set(model.prompts))


def test_sampling_model_is_sampled_for_every_decision():
    rng = np.random.default_rng(0)
    agent = TextAgent(RULES, lambda prompts: rng.choice(["wait", "99"], len(prompts)))
    assert {agent.act(OBSERVATION) for _ in range(20)} == {0, 21}
    with pytest.raises(ValueError, match="different outputs"):
        exact_exploitability(agent, RULES)


@pytest.mark.parametrize("agent_class", [TextAgent, ScoredTextAgent])
def test_model_is_not_called_on_a_forced_tick(agent_class):
    agent = agent_class(RULES, lambda *_: pytest.fail("the model was called"))
    assert agent.act(OBSERVATION["observation"], np.arange(40) == 21) == 21


@pytest.mark.parametrize(
    ("replies", "expected_action", "expected_unreadable"),
    [(["hello", "[pair of 9]"], 21, ["hello"]), ([None, "wait"], 0, [""]), (["[KK]"], 25, [])],
)
def test_only_an_unreadable_reply_is_retried(replies, expected_action, expected_unreadable):
    remaining = iter(replies)
    agent = TextAgent(RULES, lambda prompts: [next(remaining)])
    assert agent.act(OBSERVATION) == expected_action
    assert agent.unreadable_replies == expected_unreadable
    assert len(agent.transcript.records) == len(replies)


def test_second_unreadable_reply_is_a_reported_broken_rule():
    agent = TextAgent(RULES, lambda prompts: ["[wait] or [pair of 9]"] * len(prompts))
    with pytest.warns(UserWarning, match="two unreadable replies"):
        result = evaluate(agent, "random", games=10)
    assert result.broken_rules.mean >= 1
    assert len(agent.unreadable_replies) == pytest.approx(2 * 10 * result.broken_rules.mean)


@pytest.mark.parametrize("reuses_agent", [False, True])
def test_interrupted_evaluation_resumes_without_repeating_a_call(tmp_path, reuses_agent):
    reference, model, path = FakeModel(), FakeModel(reply_limit=50), tmp_path / "new" / "c.jsonl"
    expected = evaluate(TextAgent(RULES, reference.generate), "random", games=40)
    agent = TextAgent(RULES, model.generate, cache_path=path)
    with pytest.raises(TimeoutError):
        evaluate(agent, "random", games=40)
    model.reply_limit = None
    agent = agent if reuses_agent else TextAgent(RULES, model.generate, cache_path=path)
    assert evaluate(agent, "random", games=40) == expected
    assert model.prompts == reference.prompts


@pytest.mark.parametrize(
    ("edit", "expected_call_count"),
    [
        (lambda content: content[:-40], 1),
        (lambda content: content.rstrip(), 0),
        (lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n\r\n"), 0),
        (lambda content: re.sub(rb"(: \d+),", rb"\1.0,", content), 0),
        (lambda content: content.replace(b'"TextAgent"', b'"another model"'), 3),
    ],
    ids=["truncated", "no final newline", "BOM and CRLF", "integral floats", "another name"],
)
def test_edited_cache_file(tmp_path, edit, expected_call_count):
    def count_calls(decision_count):
        model = FakeModel()
        agent = TextAgent(RULES, model.generate, cache_path=path)
        assert [agent.act(OBSERVATION) for _ in range(decision_count)] == [21] * decision_count
        return len(model.prompts)

    path = tmp_path / "cache.jsonl"
    count_calls(3)
    path.write_bytes(edit(path.read_bytes()))
    assert count_calls(4) == expected_call_count + 1
    assert count_calls(4) == 0


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("notes", "line 1 of .* is not UTF-8 JSON"),
        ('\n{"text": 1}', "line 2 of .* is not a transcript record"),
        ('{"transcript_version": 2}', "has transcript_version 2"),
        (
            '{"transcript_version": 1, "agent": "a", "prompt": "b", "sample_id": 0}',
            "is not a transcript record",
        ),
    ],
)
def test_foreign_cache_file_is_rejected_and_unchanged(tmp_path, content, expected_message):
    (path := tmp_path / "other.jsonl").write_text(content)
    with pytest.raises(ValueError, match=expected_message):
        TextAgent(RULES, FakeModel().generate, cache_path=path)
    assert path.read_text() == content


def test_transcript_saves_as_json_lines(tmp_path):
    model, path = FakeModel(), tmp_path / "transcript.jsonl"
    agent = TextAgent(RULES, model.generate)
    agent.act(OBSERVATION)
    (record,) = map(json.loads, agent.transcript.save(path).read_text().splitlines())
    expected = {"prompt": model.prompts[0], "reply": "[pair of 9]", "action": 21}
    assert record.items() >= (expected | {"prompt_version": PROMPT_VERSION}).items()
    assert Rules(**record["rules"]) == RULES
    with pytest.raises(ValueError, match="exists"):
        agent.transcript.save(path)


@pytest.mark.parametrize("result", ["w", None, [], ["wait", "wait"], [0], {"wait": 1}, iter([])])
def test_invalid_result_of_generate_raises(result):
    agent = TextAgent(RULES, lambda prompts: result)
    with pytest.raises(ValueError, match="must return"):
        agent.act(OBSERVATION)
    assert not agent.transcript.records


def test_generator_with_too_many_replies_raises():
    with pytest.raises(ValueError, match="must return"):
        TextAgent(RULES, lambda prompts: iter(["wait", "99"])).act(OBSERVATION)


def test_constant_scores_equal_random_and_each_prompt_is_scored_once(tmp_path):
    model, expected = FakeModel(), exact_exploitability("random", RULES)
    for _ in range(2):
        agent = ScoredTextAgent(RULES, model.score, cache_path=tmp_path / "scores.jsonl")
        assert exact_exploitability(agent, RULES) == pytest.approx(expected)
    assert len(model.prompts) == len(set(model.prompts)) == 224


@pytest.mark.parametrize(
    ("scores", "expected"),
    [(np.log([0.01, 0.03]) - 2000, [0.25, 0.75]), ([-np.inf, -3], [0, 1])],
)
def test_policy_is_the_softmax_of_the_scores(scores, expected):
    def score(prompts, candidates):
        assert candidates == [["[wait]", "[pair of 9]"]]
        return [scores]

    probabilities = ScoredTextAgent(RULES, score).probabilities(OBSERVATION)
    assert probabilities[[0, 21]] == pytest.approx(expected)


@pytest.mark.parametrize(
    "scores", [[0], 0, [np.nan, 0], [np.inf, 0], [-np.inf] * 2, ["a", "b"], {"[wait]": 0}]
)
def test_invalid_scores_raise(scores):
    agent = ScoredTextAgent(RULES, lambda prompts, candidates: [scores])
    with pytest.raises(ValueError, match="one log-probability for each"):
        agent.act(OBSERVATION)
    assert not agent.transcript.records
