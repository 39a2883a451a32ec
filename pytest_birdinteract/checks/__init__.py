"""Checks of whether a set's data is sound."""
