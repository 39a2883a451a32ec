"""Our prompt templates, and how they are filled."""
