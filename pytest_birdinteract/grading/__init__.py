"""Turns a submission into a verdict, and says why."""
