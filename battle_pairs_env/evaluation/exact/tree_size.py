"""The size of the game tree, counted on the state graph."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from battle_pairs_env.agents.scripted import RandomAgent
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.evaluation.exact import exploitability
from battle_pairs_env.evaluation.exact.edges import list_edges
from battle_pairs_env.evaluation.exact.graph_builder import build_graph
from battle_pairs_env.rules import Rules


@dataclass(frozen=True)
class GameTreeSize:
    """Counts for legal play. Cards that are dealt or drawn together are one chance outcome."""

    terminal_histories: int
    #: One seat's perfect-recall information sets that have more than one legal action.
    information_sets: int
    #: The non-terminal combinations of a public state and both hands.
    states: int
    #: One seat's distinct observations in those states.
    observations: int


def _split_supports(supports: csr_array, counts: Array, rows: Array) -> tuple[csr_array, Array]:
    """Split each set of states by their observation `rows`. Merge equal sets, adding `counts`."""
    parents, states = supports.tocoo().coords
    group_keys = parents.astype(np.int64) * len(rows) + rows[states]
    _, first_entries, groups = np.unique(group_keys, return_index=True, return_inverse=True)
    children = csr_array((supports.data, (groups, states)), (len(first_entries), len(rows)))
    hashes = children @ np.random.default_rng(0).integers(2**64, size=len(rows), dtype=np.uint64)
    _, first_children, classes = np.unique(hashes, return_index=True, return_inverse=True)
    merged_counts = np.zeros(len(first_children), np.int64)
    np.add.at(merged_counts, classes, counts[parents[first_entries]])
    return children[first_children], merged_counts


def count_game_tree(rules: Rules) -> GameTreeSize:
    """Count the game tree of `rules`: two players, no fouls and at most four ranks."""
    exploitability.require_supported_rules(rules, exploitability.MAX_FAST_RANKS)
    with exploitability.show_solver_progress("Counting", False) as bar:
        graph = build_graph([RandomAgent(rules)], rules, bar.subdivide(0, 0.2))
        edges, _, payoffs, rows, _, masks = list_edges(graph)
        coordinates, shape = (edges["source"], edges["target"]), (len(payoffs), len(payoffs))
        adjacency = csr_array((np.ones(len(edges), bool), coordinates), shape)
        draws = adjacency[len(rows) :, : len(rows)]
        transitions = adjacency[: len(rows), len(rows) :] @ draws
        is_live, has_choice = rows < len(masks), masks.sum(1) > 1
        rows, live_transitions = rows[is_live], transitions[is_live][:, is_live]

        # An information set's successors depend only on its support: the states that it allows.
        supports, counts = draws[:1][:, is_live], np.ones(1, np.int64)
        history_counts, terminal_count, set_count = draws[:1].toarray()[0].astype(np.int64), 0, 0
        while supports.nnz:
            supports, counts = _split_supports(supports, counts, rows)
            set_count += int(counts @ has_choice[rows[supports.indices[supports.indptr[:-1]]]])
            supports, history_counts = supports @ live_transitions, history_counts @ transitions
            terminal_count += int(history_counts @ ~is_live)
    return GameTreeSize(terminal_count, set_count, len(rows), len(masks))
