"""The `adk` protocol: BIRD-Interact-ADK, the harness that the benchmark's authors recommend."""
