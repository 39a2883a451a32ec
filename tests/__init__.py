"""A regular package, so that it comes before the `tests` package that verl installs."""
