"""Reads the values in an imported file: numbers, dates, and how exact each figure is."""
