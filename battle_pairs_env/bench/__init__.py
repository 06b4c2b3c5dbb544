"""What `battle-pairs bench` measures: our interfaces, and the peers beside them."""
