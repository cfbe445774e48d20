"""Reading, patching and checking pyhf workspaces."""
