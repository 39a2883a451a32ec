"""USERSIM-GUARD: a simulator answers questions, and a judge rates the replies."""
