"""Reading LP text through HiGHS, which must use all of it or none."""

import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from polyproj.core.errors import InputError
from polyproj.files.disk import at_line
from polyproj.files.table import SMALLEST_COEFFICIENT, Table

# Every other warning means that HiGHS left out or changed a part of the constraints.
_HARMLESS = re.compile(
    r"appears more than once|objective|Hessian|\bcosts?\b(?! values)|inconsistent bounds|same name",
    re.IGNORECASE,
)
_QUOTED_NAME = re.compile(r'"[^"]*"|`[^`]*`')
_MESSAGE = re.compile(r"^(ERROR|WARNING): +(.*)\n(?:.*model\.\w+:(\d+))?", re.MULTILINE)


def parse(lines: list[str]) -> Table:
    """Return the constraints of an LP file."""
    import highspy

    solver: Any = highspy.Highs()
    # HiGHS gets a plain copy, as it knows neither every encoding nor every path.
    with tempfile.TemporaryDirectory() as folder:
        copy, log = Path(folder, "model.lp"), Path(folder, "log")
        copy.write_bytes("\n".join([*lines, ""]).encode())
        solver.setOptionValue("log_to_console", False)
        solver.setOptionValue("log_file", str(log))
        solver.setOptionValue("small_matrix_value", SMALLEST_COEFFICIENT)
        solver.setOptionValue("large_matrix_value", np.inf)
        try:
            status = solver.readModel(str(copy))
        finally:
            solver.setOptionValue("log_file", "")
        _raise_first_complaint(log.read_text(encoding="utf-8", errors="replace"), str(copy))
    if status == highspy.HighsStatus.kError:
        raise InputError("this is not a valid .lp file")
    return _table(solver.getLp())


def _raise_first_complaint(log: str, copy: str) -> None:
    for level, message, line in _MESSAGE.findall(log):
        if level == "ERROR" or not _HARMLESS.search(_QUOTED_NAME.sub("", message)):
            message = message.replace(copy, "the file").strip()
            if level == "WARNING":
                message = f"the set would change on reading, so rewrite this part: {message}"
            raise at_line(int(line), message) if line else InputError(message)


def _table(model: Any) -> Table:
    columns = list(model.col_names_)
    if model.num_col_ == 0:
        raise InputError("the file has no variables")
    if len(set(columns)) != model.num_col_:
        raise InputError("two variables have the same name")
    kinds = np.array([int(kind) for kind in model.integrality_] or [0] * len(columns))
    if (kinds > 1).any():
        raise InputError(
            f"{columns[int(np.argmax(kinds > 1))]} is semi-continuous, which no polytope can say: "
            "model it with a binary variable"
        )
    entries = model.a_matrix_
    arrays = np.array(entries.value_), np.array(entries.index_, int), np.array(entries.start_)
    matrix = sparse.csc_array(arrays, shape=(model.num_row_, model.num_col_)).tocsr()
    rows = [re.sub(r"^HiGHS_R\d+$", "", name) for name in model.row_names_]
    return Table(
        matrix,
        np.array(model.row_lower_),
        np.array(model.row_upper_),
        np.array(model.col_lower_),
        np.array(model.col_upper_),
        kinds == 1,
        rows or [""] * model.num_row_,
        columns,
    )
