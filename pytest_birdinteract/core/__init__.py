"""The values, errors, stored formats and helpers that every other package shares."""
