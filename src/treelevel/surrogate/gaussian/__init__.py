"""A Gaussian process for small tables, which learns its own coordinates and finds thresholds."""
