"""The statistical model that every format is read into. It knows none of those formats."""
