"""Many runs: training several seeds, and reading and drawing their learning curves."""
