"""Prompt templates: ours, a folder of overrides, or those of the official repository."""
