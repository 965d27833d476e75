import pytest

import polyproj as pp
from tests.dsl.support import accepted, corners


def read(tmp_path, text, **options):
    (tmp_path / "rules.cnf").write_text(text)
    return pp.read(tmp_path / "rules.cnf", **options)


def test_clauses_may_wrap_repeat_literals_and_leave_variables_out(tmp_path):
    text = "c a title\np  cnf 4 3\n1 -2\n 1 0 2 3 0\nc 9\n3 -3 0\n%\n0\n"
    a, b, c, _ = (points := corners(4)).T == 1
    assert accepted(read(tmp_path, text), points).tolist() == ((a | ~b) & (b | c)).tolist()
    assert pp.argmax(read(tmp_path, text, variables=["3", "1"]), [-2, -1]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected 'p cnf'"),
        ("p wcnf 2 1 9\n9 1 0", "expected 'p cnf'"),
        ("p cnf 2 1\n1 3 0", "line 2: expected a number from -2 to 2"),
        ("p cnf 2 1\nx1 2 0", "not 'x1'"),
        ("p cnf 2 2\n1 2 0", "announces 2 clauses"),
        ("p cnf 2 1\n1 2", "does not end in 0"),
        ("p cnf 99999999999 0", "limit for so small a file"),
        ("p cnf 0 0", "no variables"),
    ],
)
def test_broken_files_are_refused(tmp_path, text, message):
    with pytest.raises(pp.InputError, match=message):
        read(tmp_path, text)
