"""CLs from plain toys: each is drawn at its hypothesis, fitted, and counted once."""
