"""Torch modules. `battle_pairs_env.agents.networks` exports the public ones."""
