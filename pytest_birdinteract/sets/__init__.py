"""Task sets: how they are read, checked, made and set up."""
