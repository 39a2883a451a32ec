"""The files that SQLite keeps beside a database, by what is added to its name."""

JOURNALS = ("-wal", "-journal")
