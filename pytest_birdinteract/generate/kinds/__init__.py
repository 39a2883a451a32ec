"""The ways to hide a part of a request with no model. Each rewrites only wordings that it is sure of."""
