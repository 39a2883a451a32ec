"""The database engines, each in a folder, behind one small interface."""
