"""Puts a comparison into words, as plain text and as Markdown."""
