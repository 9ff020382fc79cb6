"""Finds out by experiment why a case got slower, and what wins the time back."""
