"""The files that sdsearch reads. Each format has its own checks, and becomes a `Model`."""
