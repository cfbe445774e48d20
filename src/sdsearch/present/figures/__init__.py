"""Functions from results to Matplotlib figures."""
