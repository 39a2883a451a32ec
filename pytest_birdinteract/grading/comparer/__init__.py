"""The one comparer: whether two results, or two states of a database, are the same under some settings."""
