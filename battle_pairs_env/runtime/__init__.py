"""Running the rules: kernels for one game and for a batch, their buffers, and the devices."""
