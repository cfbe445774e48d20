"""Typed, immutable results and how they are stored."""
