"""Asks for the job that confirms and bisects an alert, and applies its outcome."""
