"""Finds where the level of a sequence of times moves, before anything judges why."""
