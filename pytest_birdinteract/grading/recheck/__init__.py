"""Compares a submission with its gold as written, on the real data and on altered copies of it."""
