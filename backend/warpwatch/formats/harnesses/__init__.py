"""Reads the result files of benchmark harnesses."""
