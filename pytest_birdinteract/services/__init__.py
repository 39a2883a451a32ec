"""Ways in besides pytest: a plain script, a person at a terminal, and the ADK's HTTP services."""
