"""The simulated user: a question in, a reply out."""
