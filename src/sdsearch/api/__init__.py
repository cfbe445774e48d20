"""What the command line and notebooks both call."""
