"""Grading by comparing the submission's rows with the gold's."""
