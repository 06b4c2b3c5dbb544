"""The value of a perfect-recall best response, by branch and bound over the responder's beliefs.

The search finds the *gap* between a belief's value and its upper bound.
"""

from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import NamedTuple

import numpy as np
from numba import int64

from battle_pairs_env._util.progress import ProgressCallback
from battle_pairs_env.compiler.decorators import kernel
from battle_pairs_env.compiler.lanes import find_lowest_bit
from battle_pairs_env.compiler.types import Array
from battle_pairs_env.evaluation.exact.beliefs import (
    BELIEF_ENTRY,
    normalise_belief,
    update_belief_on_draw,
    update_belief_on_move,
    write_losses,
)
from battle_pairs_env.evaluation.exact.bounds import EPSILON, Bounds
from battle_pairs_env.evaluation.exact.graph import (
    NUM_ACTIONS,
    RESPONDER,
    ROOT,
    Graph,
    get_child_node,
    get_draws,
    list_rows,
    remove_laid_cards,
)

_MEMO = np.dtype([("key", "u8"), ("checksum", "u8"), ("gap", "f8")])
_MAX_MEMO_SIZE = 1 << 26
MAX_MEMO_BYTES = _MAX_MEMO_SIZE * _MEMO.itemsize
_REPORT_SECONDS = 0.25


class Search(NamedTuple):
    #: [depth, entry]: the beliefs on the current search path, before and after each draw.
    priors: Array
    beliefs: Array
    #: [depth, response]: a lower bound on the gap after that response.
    losses: Array
    #: [depth]: the best response found so far.
    responses: Array
    #: Scratch for `write_losses` and `update_belief_on_draw`.
    values: Array
    weights: Array
    memo: Array
    #: A cancellation flag. Once it is set, the search returns immediately with an invalid value.
    should_stop: Array


@kernel
def compute_gap(
    graph: Graph,
    bounds: Bounds,
    search: Search,
    node_index: int,
    kept_hand: int,
    drawn_cards: int,
    prior_length: int,
    depth: int,
) -> float:
    """Return the weighted gap after the responder draws `drawn_cards` at `node_index`.

    The prior is the first `prior_length` entries of `search.priors[depth]`. At `depth` 0 neither
    pruning nor the memo ends the search early, so `search.responses[0]` is then valid.
    """
    node, hand = graph.nodes[node_index], kept_hand + drawn_cards
    prior, out, weights = search.priors[depth, :prior_length], search.beliefs[depth], search.weights
    length = update_belief_on_draw(
        graph, bounds, node, kept_hand, drawn_cards, prior, weights, out, depth > 0
    )
    belief = out[:length]
    if len(belief) == 0 or search.should_stop[0]:
        return 0.0
    total_weight, key, checksum = normalise_belief(belief, node_index, hand)
    memo_entry = search.memo[int64(key) & (len(search.memo) - 1)]
    if depth > 0 and memo_entry.key == key and memo_entry.checksum == checksum:
        return total_weight * memo_entry.gap

    losses, out = search.losses[depth], search.priors[depth + 1]
    action_bits = write_losses(graph, bounds, node, hand, belief, search.values, losses)
    min_loss, response = np.inf, losses.argmin()
    while losses[response] < min_loss - EPSILON:
        loss, losses[response], bits = losses[response], np.inf, action_bits
        next_hand = remove_laid_cards(graph, hand, response)
        while bits and loss < min_loss:
            move, bits = (response, find_lowest_bit(bits)), bits & (bits - 1)
            length = update_belief_on_move(graph, bounds, node, hand, belief, move, out, True)
            if length == 0:
                continue
            child = get_child_node(graph, node, move)
            for draw in get_draws(graph, graph.nodes[child], RESPONDER, next_hand):
                if loss < min_loss:
                    loss += compute_gap(
                        graph, bounds, search, child, next_hand, draw.hand, length, depth + 1
                    )
        if loss < min_loss:
            min_loss, search.responses[depth] = loss, response
        response = losses.argmin()
    memo_entry.key, memo_entry.checksum, memo_entry.gap = key, checksum, min_loss
    return total_weight * min_loss


def make_search(graph: Graph, bounds: Bounds) -> Search:
    hands, agent_count = graph.hands, graph.policies.shape[1]
    depth_count = graph.positions["level"].max() + 2
    memo_size = 1 << int(4 * np.count_nonzero(bounds.unsafe_bits)).bit_length()
    return Search(
        priors=np.zeros((depth_count, hands.max_hands * agent_count + 1), BELIEF_ENTRY),
        beliefs=np.zeros((depth_count, hands.max_hands * agent_count + 1), BELIEF_ENTRY),
        losses=np.zeros((depth_count, NUM_ACTIONS)),
        responses=np.zeros(depth_count, np.int64),
        values=np.zeros(NUM_ACTIONS),
        weights=np.zeros((hands.max_hands, agent_count)),
        memo=np.zeros(min(memo_size, _MAX_MEMO_SIZE), _MEMO),
        should_stop=np.zeros(1, bool),
    )


def compute_value(
    graph: Graph, bounds: Bounds, search: Search, weights: Array, report: ProgressCallback
) -> float:
    """Return the responder's mean outcome when agents are sampled with probabilities `weights`."""
    prior = search.priors[0, : len(weights)]
    prior["agent"], prior["weight"] = range(len(weights)), weights
    deals = graph.hands.slots["hand"][list_rows(graph, np.array([ROOT]), RESPONDER)[1]].tolist()
    gaps: list[float] = []
    # Search in a worker thread, so that the main thread can report progress and handle Ctrl-C.
    with ThreadPoolExecutor(1) as executor:
        search_deal = partial(compute_gap, graph, bounds, search, ROOT, 0)
        future = executor.submit(gaps.extend, (search_deal(hand, len(prior), 0) for hand in deals))
        try:
            while wait([future], _REPORT_SECONDS).not_done:
                report(len(gaps) / len(deals))
        finally:
            search.should_stop[0] = True
        future.result()
    search.should_stop[0] = False
    return float(bounds.upper[ROOT] @ weights - sum(gaps))
