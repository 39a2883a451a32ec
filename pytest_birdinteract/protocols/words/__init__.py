"""Reads the official runners' words from the user's copy of them."""
