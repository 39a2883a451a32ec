"""An outside program as the agent: it is started for each episode, and plays over MCP."""
