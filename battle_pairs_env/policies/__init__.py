"""Policy networks: encoders, the torch-free forward pass, weights files and torch modules."""
