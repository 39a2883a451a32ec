"""The `paper` protocol: the runners released with the paper, and Mini-Interact's two."""
