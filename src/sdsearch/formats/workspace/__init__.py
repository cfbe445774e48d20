"""pyhf JSON workspaces, their patches and their patchsets."""
