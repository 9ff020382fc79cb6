"""Compares the steps of two traced programs."""
