"""The command line, made from the jobs' own declarations."""
