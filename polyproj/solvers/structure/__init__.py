"""Reading structure off a matrix: its components, and one form for rows of ±1."""
