"""``polyproj compare SET``: the time and the error of every projection method."""

import argparse
from typing import Any

import polyproj as pp
from polyproj.cli.output import Say
from polyproj.cli.sources import add_set_command, find_set
from polyproj.core.errors import SolverError
from polyproj.core.geometry import GEOMETRIES


def add_to(commands: Any) -> argparse.ArgumentParser:
    """Add the command to a parser's subcommands."""
    summary = "time every projection method on a set, and measure its error"
    parser = add_set_command(commands, "compare", summary)
    parser.add_argument(
        "--geometry",
        choices=GEOMETRIES,
        default="euclidean",
        help="the projection to time (default: %(default)s)",
    )
    parser.add_argument(
        "--solver",
        action="append",
        metavar="NAME",
        help="a CVXPY solver to try; may be repeated (default: Clarabel, and ECOS if installed)",
    )
    parser.add_argument(
        "--time-limit",
        type=float,
        default=0.5,
        metavar="SECONDS",
        help="about how long each method gets (default: %(default)s)",
    )
    return parser


def run(options: argparse.Namespace, say: Say) -> dict[str, Any]:
    """Report `compare` on the set. It is an error if no method gives an answer."""
    table = pp.compare(
        find_set(options.set),
        geometry=options.geometry,
        solvers=options.solver,
        time_limit=options.time_limit,
    )
    if all(record.failure for record in table):
        raise SolverError(f"no method projects on {options.set}: {table[-1].failure}")
    say(str(table))
    return table.to_dict()
