"""Grading by a task's own Python tests."""
