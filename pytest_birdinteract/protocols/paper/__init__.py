"""The `paper` protocol: the runners that made the paper's tables, and Mini-Interact's two."""
