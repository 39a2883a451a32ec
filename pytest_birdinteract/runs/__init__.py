"""Assembles a run, keeps its log, and resumes it."""
