"""The database engines. Each is a folder, which `registry.py` finds. `engine.py` says what one provides."""
