"""Tunes the built-in suite for a GPU model, and measures the suite with the configurations that are kept."""
