"""Runs a program as it is, under a tracer, and makes a run of its kernels, steps and timing calls."""
