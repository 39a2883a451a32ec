"""The work of the `birdi` commands that play no episode."""
