"""Plots and self-contained HTML pages. No numerics."""
