"""Runs held against a baseline."""
