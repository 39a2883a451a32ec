"""`birdi generate`: makes ambiguous tasks from plain ones, and proves each by running it.

`making.py` has the steps in order. `kinds/` has the ways to hide something, a file for each topic.
"""
