"""CLs, p0 and intervals, from toys or asymptotic formulae."""
