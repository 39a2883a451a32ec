"""Reads SQL text: its tokens, its structure, and whether it only reads."""
