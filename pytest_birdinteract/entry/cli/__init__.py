"""The `birdi` command. Each subcommand is a module with `configure(parser)` and `run(args)`."""
