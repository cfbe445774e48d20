"""Our test statistics, toy by toy, against those of a slow fitter that shares no code with ours."""
