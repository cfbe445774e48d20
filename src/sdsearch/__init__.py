"""Fast toy-based limits on pyhf workspaces."""
