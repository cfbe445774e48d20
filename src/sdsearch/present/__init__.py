"""Tables, figures and exports. Reads results and computes none."""
