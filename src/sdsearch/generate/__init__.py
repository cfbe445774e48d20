"""From a config to templates to workspaces."""
