"""From a learned likelihood ratio to intervals on Wilson coefficients."""
