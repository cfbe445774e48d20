"""CMS Combine's datacards (arXiv:2404.06614), read into the same likelihood as Combine builds."""
