"""Snapshots a PostgreSQL database as a plain dump, through a login that may only read."""
