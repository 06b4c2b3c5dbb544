"""Where an agent loses value: the exact computation, and its HTML page."""
