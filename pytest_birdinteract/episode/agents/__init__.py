"""The built-in agents, and the driver that lets any agent play an episode."""
