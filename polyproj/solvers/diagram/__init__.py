"""Decision diagrams: `compiling` one from constraints in good `orders`, and `queries` on it."""
