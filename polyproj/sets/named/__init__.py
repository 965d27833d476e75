"""The named sets: a file for each, with its constraints and its algorithms."""
