import numpy as np
import pytest

import polyproj as pp
from tests.files.support import assert_same_system, titles

LP = "Minimize\n obj: x + y\nSubject To\n{}\nEnd\n"
MPS = "NAME m\nROWS\n N obj\n L c\n{}\nENDATA\n"
POINTS = "V-representation{0}\nbegin\n2 2 integer{0}\n1 0{0}\n1 3\nend\n"


@pytest.fixture
def read(tmp_path):
    def read(text, extension="lp"):
        path = tmp_path / f"model.{extension}"
        path.write_text(text)
        return pp.read(path)

    return read


def test_ranges_on_one_line(read):
    rows = "a[0,1]: -1 <= x + 2 y <= 3\n b: x <= 7\n 5>=x-y>=2e-1 \\ c\n d: -inf <= y <= 4"
    found = read(LP.format(rows + "\nBounds\n 1 <= x <= 9"))
    expected = pp.Polytope.from_matrices(
        [[1, 2], [1, 0], [1, -1], [0, 1]],
        [-1, -np.inf, 0.2, -np.inf],
        [3, 7, 5, 4],
        bounds=([1, 0], [9, np.inf]),
        integer=False,
    )
    assert_same_system(found, expected)
    assert titles(found)[:2] == ["a[0,1]", "b"]


@pytest.mark.parametrize(
    ("extension", "text", "plain"),
    [
        ("lp", "x + y <= 3\nLazy Constraints\n x - y <= 1", "x + y <= 3\n x - y <= 1"),
        ("lp", "x + y <= 3\nUser Cuts\n x - y <= 1", "x + y <= 3\n x - y <= 1"),
        (
            "lp",
            "Bounds\n -1 <= x <= 5\n y <= 4\nBinaries x\nGenerals\n y",
            "Bounds\n x <= 1\n y <= 4\nGenerals\n x y",
        ),
        ("mps", "COLUMNS\n x c 1\n y c 0 $ empty column", "COLUMNS\n x c 1\n y obj 0"),
        ("mps", "LAZYCONS\n G d\nCOLUMNS\n x c 1 d 2", " G d\nCOLUMNS\n x c 1 d 2"),
        ("ine", " * a remark", ""),
    ],
)
def test_other_spellings_give_the_same_set(read, extension, text, plain):
    form = {"lp": LP, "mps": MPS, "ine": POINTS}[extension]
    assert_same_system(read(form.format(text), extension), read(form.format(plain), extension))


@pytest.mark.parametrize(
    ("extension", "text", "message"),
    [
        ("lp", LP.format("c: x + 2 (x + y) <= 1"), "cannot group"),
        ("lp", LP.format("c: 1 <= x + y >= 3"), "model.lp"),
        ("mps", MPS.format("COLUMNS\n x c 1\nRHS\n r c 3\n other c 4"), "second vector"),
    ],
)
def test_what_would_be_another_set_is_refused(read, extension, text, message):
    with pytest.raises(pp.InputError, match=message):
        read(text, extension)
