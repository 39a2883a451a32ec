"""Sets in the layout of the official releases."""
