"""The half of `warpwatch.bench.measure` that needs no torch: it makes the run, and shows it."""
