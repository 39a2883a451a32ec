"""Calls to models through litellm, with or without a run. Start at `model.py`."""
