"""Leave out the doctests of the optional modules whose package is not installed."""

from importlib.util import find_spec

NEEDS = {"training/partitions.py": "dask", "jax": "jax", "plot": "matplotlib", "torch": "torch"}

collect_ignore = [f"polyproj/{name}" for name, package in NEEDS.items() if not find_spec(package)]
