"""The numbers of a run: scores, intervals, asking and cost."""
