"""Run folders: how they are written, read and compared."""
