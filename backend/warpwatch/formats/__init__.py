"""Reads the files of profilers and benchmark tools, and turns them into run documents."""
