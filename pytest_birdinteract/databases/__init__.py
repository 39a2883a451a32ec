"""PostgreSQL and SQLite behind one small interface."""
