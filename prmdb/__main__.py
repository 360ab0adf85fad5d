"""`python -m prmdb`."""

from prmdb.cli import main

main()
