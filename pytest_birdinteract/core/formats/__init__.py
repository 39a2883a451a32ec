"""The formats of the files that users keep. Each has classes of its own, apart from those used in memory."""
