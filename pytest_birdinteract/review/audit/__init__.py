"""Finds the phases of a set whose gold or tests are at fault."""
