"""A declaration as text and as HTML."""

from html import escape

from polyproj.dsl.declaration import Declaration

_MOST_ROWS_SHOWN = 20
_MOST_VARIABLES_SHOWN = 6


def as_text(kind: str, declaration: Declaration) -> str:
    """Print a heading, then the variables and the constraints, one a line."""
    lines = [f"{title}: {text}" if title else text for title, text in _lines(declaration)]
    return "\n  ".join([f"{kind}: {_sizes(declaration)}", *lines])


def as_html(kind: str, declaration: Declaration) -> str:
    """Print the same as a table."""
    cell = '<td style="text-align: left">'
    rows = "".join(
        f"<tr>{cell}{escape(title)}</td>{cell}<code>{escape(text)}</code></td></tr>"
        for title, text in _lines(declaration)
    )
    return f"<div><b>{escape(kind)}</b>: {_sizes(declaration)}<table>{rows}</table></div>"


def _sizes(declaration: Declaration) -> str:
    system = declaration.system
    auxiliary = f" and {system.n_columns - system.size:,} auxiliary" if system.has_auxiliary else ""
    return (
        f"{_counted(system.size, 'variable')}{auxiliary}, {_counted(system.n_rows, 'constraint')}"
    )


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _lines(declaration: Declaration) -> list[tuple[str, str]]:
    labels, n_rows = declaration.labels, declaration.system.n_rows
    arrays = list(zip(labels.columns, declaration.arrays, strict=True))
    lines = [("", f"{span.name} = {array!r}") for span, array in arrays[:_MOST_VARIABLES_SHOWN]]
    lines += _left_out(len(arrays) - _MOST_VARIABLES_SHOWN, "more auxiliary array")
    shown = range(min(n_rows, _MOST_ROWS_SHOWN))
    lines += [(labels.title(row), labels.formula(row)) for row in shown]
    return lines + _left_out(n_rows - _MOST_ROWS_SHOWN, "more constraint")


def _left_out(number: int, noun: str) -> list[tuple[str, str]]:
    return [("", f"... and {_counted(number, noun)}")] if number > 0 else []
