"""Game-independent utilities: validation, options, files, seeds, threads and array types."""
