"""The log-probabilities of replies under a transformers model. Only this module needs torch."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

#: The most tokens in one forward pass.
_CHUNK_SIZE = 256


@dataclass
class TransformersScorer:
    """The `score` function of a `ScoredTextAgent`, for a causal model from transformers.

    Each prompt is one user message in the tokenizer's chat template, if it has one. The prompts
    and replies of a call form a trie, so a token prefix that they share is computed once.
    """

    model: Any
    tokenizer: Any

    def __call__(self, prompts: list[str], candidates: list[list[str]]) -> list[list[float]]:
        import torch

        if self.model.training:
            raise ValueError("the model is in training mode, so dropout is on; call model.eval()")
        with torch.inference_mode():
            return [row.tolist() for row in self.compute_log_probabilities(prompts, candidates)]

    def compute_log_probabilities(self, prompts: list[str], candidates: list[list[str]]) -> Any:
        """Return a tensor for each prompt, with one entry per candidate. It is differentiable."""
        import torch

        sequences = [
            (prompt_ids, reply_ids)
            for prompt_ids, replies in zip(map(self._encode, prompts), candidates, strict=True)
            for reply_ids in self.tokenizer(replies, add_special_tokens=False)["input_ids"]
        ]
        score = self._score_trie if self._supports_trie() else self._score_separately
        return torch.stack(list(score(sequences))).split([len(replies) for replies in candidates])

    def _encode(self, prompt: str) -> list[int]:
        if not self.tokenizer.chat_template:
            return self.tokenizer(f"{prompt}\nAction:\n")["input_ids"]
        # Without `enable_thinking=False`, some templates end inside a thinking block.
        return self.tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], add_generation_prompt=True, enable_thinking=False
        )["input_ids"]

    def _supports_trie(self) -> bool:
        """A trie needs position ids, an arbitrary mask, and full attention in every layer."""
        from transformers import DynamicCache, DynamicLayer

        config, parameters = self.model.config, inspect.signature(self.model.forward).parameters
        return (
            {"cache", "position_ids", "logits_to_keep"} <= parameters.keys()
            and config._attn_implementation in ("sdpa", "eager")
            and all(type(layer) is DynamicLayer for layer in DynamicCache(config=config).layers)
        )

    def _score_separately(self, sequences: list[tuple[list[int], list[int]]]) -> Iterator[Any]:
        import torch

        for prompt_ids, reply_ids in sequences:
            input_ids = torch.tensor([prompt_ids + reply_ids[:-1]], device=self.model.device)
            logits = self.model(input_ids).logits[0, -len(reply_ids) :]
            yield logits.float().log_softmax(-1)[range(len(reply_ids)), reply_ids].sum()

    def _score_trie(self, sequences: list[tuple[list[int], list[int]]]) -> Any:
        import torch
        from transformers import DynamicCache

        nodes, targets = _build_trie(sequences)
        model, cache = self.model, DynamicCache(config=self.model.config)
        tokens, depths, subtree_ends = torch.tensor(nodes, device=model.device).T
        target_nodes, target_tokens, sequence_ids = torch.tensor(targets, device=model.device).T
        totals, key_nodes = torch.zeros(len(sequences), device=model.device), tokens[:0]
        for chunk in torch.arange(len(nodes), device=model.device).split(_CHUNK_SIZE):
            key_nodes = torch.cat([key_nodes, chunk])
            is_ancestor = (key_nodes <= chunk[:, None]) & (chunk[:, None] < subtree_ends[key_nodes])
            mask = torch.where(is_ancestor, 0, torch.finfo(model.dtype).min).to(model.dtype)
            in_chunk = torch.isin(target_nodes, chunk)
            positions, rows = (target_nodes[in_chunk] - chunk[0]).unique(return_inverse=True)
            logits = model(
                input_ids=tokens[None, chunk],
                position_ids=depths[None, chunk],
                attention_mask=mask[None, None],
                cache=cache,
                use_cache=True,
                logits_to_keep=positions,
            ).logits[0]
            token_scores = logits.float().log_softmax(-1)[rows, target_tokens[in_chunk]]
            totals = totals.index_add(0, sequence_ids[in_chunk], token_scores)
            # Keep only the ancestors of later nodes, so the cache never exceeds one sequence.
            is_needed = subtree_ends[key_nodes] > chunk[-1] + 1
            key_nodes, kept = key_nodes[is_needed], is_needed.nonzero()[:, 0].cpu()
            for layer in cache.layers:
                layer.keys, layer.values = layer.keys[:, :, kept], layer.values[:, :, kept]
        return totals


def _build_trie(sequences: list[tuple[list[int], list[int]]]) -> tuple[Any, Any]:
    """Return the trie of (prompt ids, reply ids) pairs, with its nodes in depth-first order.

    Returns:
        For each node: its token, its depth and the end index of its subtree. For each reply token:
        the node that predicts it, the token and the index of its sequence.
    """
    nodes: list[list[int]] = []
    targets, children = [], dict[tuple[int, int], int]()
    for index in sorted(range(len(sequences)), key=lambda i: sequences[i][0] + sequences[i][1]):
        (prompt_ids, reply_ids), path = sequences[index], [-1]
        for depth, token in enumerate(prompt_ids + reply_ids[:-1]):
            path.append(children.setdefault((path[-1], token), len(nodes)))
            if path[-1] == len(nodes):
                nodes.append([token, depth, 0])
        for node in path[1:]:
            nodes[node][2] = max(nodes[node][2], path[-1] + 1)
        targets += [(*pair, index) for pair in zip(path[len(prompt_ids) :], reply_ids, strict=True)]
    return nodes, targets
