"""Lets `python -m godex_py` run the `godex` command."""

from godex_py.cli.main import main

main()
