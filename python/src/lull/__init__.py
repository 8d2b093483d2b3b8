"""Run Python functions and commands on a Lull pool."""
