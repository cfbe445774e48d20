"""Joins pyhf workspaces, and their signal grids, under one parameter of interest."""
