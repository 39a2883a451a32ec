"""The protocols: each official runner's rules, words, agent and simulator."""
