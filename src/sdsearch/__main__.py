"""`python -m sdsearch`."""

from sdsearch.cli.main import main

main()
