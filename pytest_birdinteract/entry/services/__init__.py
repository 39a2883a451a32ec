"""The ADK's three services: the agent, the simulated user and the database environment."""
