"""Where api/compat.py finds the reader of a `pyhf.Model`."""

from sdsearch.formats.pyhf_model import workspace_of_model

__all__ = ["workspace_of_model"]
