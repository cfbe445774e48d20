"""Filling histograms from the inputs: ROOT files, .npz archives, CSV files and lineshapes."""
