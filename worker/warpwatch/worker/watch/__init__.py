"""Measures a working tree again each time that its source is saved."""
