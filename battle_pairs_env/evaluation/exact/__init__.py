"""The exact solver for small decks, with a responder in seat 0 against agents in seat 1.

`graph_builder` enumerates the reachable `graph`, with the `engine` and the agents' `policies`.
`bounds` solves the relaxed game, in which the responder observes the agent's hand, and
`best_response` searches the responder's `beliefs` for the gap to the real game. `edges` lists the
same graph explicitly, for `action_values`, `equilibrium` and `tree_size`.
"""
