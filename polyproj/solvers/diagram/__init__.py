"""Decision diagrams: `compiling` one in good `orders`, building one `direct`, and `queries`."""
