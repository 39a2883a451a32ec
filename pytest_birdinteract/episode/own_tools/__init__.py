"""Tools of one's own: `@tool`, what such a tool is given, and how it joins a ruleset."""
