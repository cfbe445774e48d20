"""Fits and test statistics, compiled or by pyhf, behind one batched interface."""
