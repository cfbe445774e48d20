"""The files that sdsearch reads. Each format is checked in its own terms and becomes a `Model`."""
