"""Estimators of the likelihood ratio between an effective field theory and the SM."""
