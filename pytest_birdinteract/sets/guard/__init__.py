"""Reads the questions of a USERSIM-GUARD set."""
