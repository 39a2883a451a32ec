"""Finds, reads and checks task sets, gold and predictions."""
