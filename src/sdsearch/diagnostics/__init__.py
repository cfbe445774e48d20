"""Checks on a model: its fit, impacts, yields, goodness of fit and coverage."""
