"""Results as tables that are independent of the medium, and their renderings."""
