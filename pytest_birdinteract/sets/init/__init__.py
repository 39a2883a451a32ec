"""`birdi init`: makes a YAML set from a database and a team's questions."""
