"""Lets `python -m grae3dmot` stand for `grae`."""

from grae3dmot.cli.main import main

if __name__ == "__main__":
    main()
