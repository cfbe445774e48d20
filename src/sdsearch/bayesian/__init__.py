"""Bayesian limits. docs/bayes.md describes the method, and `limits.py` is the place to start."""
