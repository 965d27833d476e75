"""Variables, expressions, logic and parameters, and the sparse rows that they become."""

import polyproj.dsl.logic  # noqa: F401  It gives expressions their logical operators.
