"""Sets that a team writes in YAML."""
