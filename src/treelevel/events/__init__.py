"""Event files, their features, and their weights as polynomials in Wilson coefficients."""
