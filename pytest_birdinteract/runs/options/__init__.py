"""The table of options, and how their text becomes `Settings`."""
