"""Model calls through litellm: retries, pacing, cost, the journal and the cache."""
