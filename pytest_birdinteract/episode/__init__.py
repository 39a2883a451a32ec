"""The rules of one episode: phases, tools, budgets and rewards. Every way in drives this code."""
