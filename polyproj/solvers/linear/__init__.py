"""Linear and integer programs over the rows of a set, with every answer checked."""
