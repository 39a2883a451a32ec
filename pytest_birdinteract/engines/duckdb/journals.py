"""The files that DuckDB keeps beside a database, by what is added to its name."""

# The last two exist only during a checkpoint.
JOURNALS = (".wal", ".wal.checkpoint", ".wal.recovery")
