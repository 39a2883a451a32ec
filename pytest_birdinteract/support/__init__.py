"""Helpers that several layers share. They import nothing of ours but `values`."""
