"""The work behind each command, callable from Python: whole files in, and files or scores out."""
