"""Bayesian limits: emcee for the data, and a fast marginaliser for toys."""
