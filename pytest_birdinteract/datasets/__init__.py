"""Finds and reads task sets, gold and predictions."""
