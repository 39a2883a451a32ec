"""Grades the submissions of a finished run again."""
