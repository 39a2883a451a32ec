"""Scores, statistics and every form of report, all computed from a run's log."""
