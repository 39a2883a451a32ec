"""The ways in: the pytest plugin, the `birdi` command, `Benchmark` and the HTTP services."""
