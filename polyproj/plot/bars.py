"""The result of `compare` as a bar chart."""

import math

from matplotlib.ticker import EngFormatter

from polyproj.core.errors import InputTypeError
from polyproj.diagnostics.comparison import Comparison, Record
from polyproj.plot.canvas import Axes, axes_for, plain


def comparison(result: Comparison, /, *, ax: Axes | None = None) -> Axes:
    """Draw each method's time for a row on a log scale, with its error beside it.

    The error is the distance from the most accurate answer. A method that failed, or does not
    apply, keeps its place and has no bar.

    Parameters
    ----------
    result : Comparison
        What `polyproj.compare` returned.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import polyproj as pp
    >>> from polyproj import plot
    >>> ax = plot.comparison(pp.compare(pp.Simplex(3), [[0.9, 0.6, -0.4]], solvers=[]))
    >>> ax.get_yticklabels()[0].get_text()
    'specialized'
    """
    if not isinstance(result, Comparison):
        raise InputTypeError(f"pass the result of compare(set), not {type(result).__name__}")
    ax = axes_for(ax, figsize=(6.4, 1.3 + 0.4 * len(result)))
    times = [record.seconds_per_row for record in result if record.seconds_per_row] or [1.0]
    left = 10.0 ** math.floor(math.log10(min(times) / 2))
    right = left * (max(times) / left) ** 1.7  # Room for the text after the longest bar.
    ax.set(xscale="log", xlim=(left, right), ylim=(len(result) - 0.4, -0.6))
    for position, record in enumerate(result):
        if record.seconds_per_row:
            ax.barh(position, record.seconds_per_row, height=0.6, color="C0")
        end = (record.seconds_per_row or left, position)
        ax.annotate(_note(record), end, (5, 0), textcoords="offset points", va="center")
    ax.set_yticks(range(len(result)), [plain(record.label) for record in result])
    ax.set(xlabel="seconds per row", title=plain(f"{result.set}, {result.geometry}"))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _note(record: Record) -> str:
    if record.seconds_per_row is None:
        return "does not apply" if str(record.failure).startswith("does not apply") else "failed"
    error = "most accurate" if record.most_accurate else f"error {record.distance:.0e}"
    seconds = float(f"{record.seconds_per_row:.2g}")
    return f"{EngFormatter('s', usetex=False, useMathText=False)(seconds)}, {error}"
