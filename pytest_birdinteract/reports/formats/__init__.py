"""A run as text, Markdown, JSON, JUnit and the exports. The HTML pages are in `html/`."""
