"""Looks again at a set or a finished run: audit, regrade, recheck and merge."""
