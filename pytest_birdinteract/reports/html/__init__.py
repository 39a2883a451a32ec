"""The HTML reports. Python draws the charts, and the page's script lists and opens the episodes."""
