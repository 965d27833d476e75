"""Small files that ask for gigabytes."""

import gzip
import io
import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import polyproj as pp

SETTING = "POLYPROJ_FILE_LIMIT_GIB"
MEBIBYTE = 2**20
HULL = [{"type": "Hull", "vertices": {"array": "0.npy"}}]
OPEN_UNDER_A_CAP = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9, 3 * 10**9))
import polyproj as pp
for path in sys.argv[1:]:
    try:
        (pp.load if path.endswith(".polyproj") else pp.read)(path)
    except pp.InputError as error:
        print(error)
    else:
        print("opened")
"""


def array_header(shape):
    fields = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), fields)
    return header.getvalue()


def write_archive(path, records, array=b"", *, padding=0, claims=None):
    """Write a saved file. `claims` gives false sizes to members, in the archive's directory."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        manifest = json.dumps({"format": 1, "records": records})
        archive.writestr("polyproj.json", manifest + " " * padding)
        archive.writestr("0.npy", array)
        for name, size in (claims or {}).items():
            archive.getinfo(name).file_size = size


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_small_files_that_ask_for_gigabytes_are_refused_under_a_cap(tmp_path):
    messages = {}

    def expect(name, message):
        messages[tmp_path / name] = message
        return tmp_path / name

    for extension in ("ine", "ext"):
        expect(f"wide.{extension}", SETTING).write_text("begin\n0 1000000000 real\nend")
    expect("tall.ine", "but there are 2").write_text("begin\n1000000000 2 real\n1 1\nend")
    note = '\\ polyproj: {"axes":[100000,100000]}\nMin\nst\n x <= 1\nEnd'
    expect("note.lp", "variables that the file lacks").write_text(note)
    expect("4GiB.mps.gz", SETTING).write_bytes(gzip.compress(b"\n" * MEBIBYTE) * 4096)
    header = array_header((2**15, 2**15))
    write_archive(expect("shape.polyproj", "declares the shape"), HULL, header)
    claims = {"0.npy": len(header) + 2**33}
    write_archive(expect("array.polyproj", SETTING), HULL, header, claims=claims)
    write_archive(expect("text.polyproj", SETTING), HULL, padding=33 * MEBIBYTE)
    write_archive(expect("understated.polyproj", "damaged"), HULL, header, claims={"0.npy": 20})

    command = [sys.executable, "-c", OPEN_UNDER_A_CAP, *map(str, messages)]
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Each thread reserves memory.
    run = subprocess.run(command, capture_output=True, text=True, env=one_thread)
    assert run.returncode == 0, run.stderr
    for line, (path, message) in zip(run.stdout.splitlines(), messages.items(), strict=True):
        assert line.startswith(f"{path}: ")
        assert message in line


@pytest.mark.parametrize("name", ["set.lp.gz", "set.polyproj"])
def test_the_limit_can_be_set(tmp_path, monkeypatch, name):
    path, open_set = tmp_path / name, pp.read if name.endswith(".gz") else pp.load
    if open_set is pp.read:
        path.write_bytes(gzip.compress(b"Min\nst\n x + y <= 1\nEnd" + b" " * MEBIBYTE))
    else:
        pp.save(pp.Hull(np.eye(512)), path)
    assert isinstance(open_set(path), pp.ConvexSet)
    for setting, message in [("0.001", "more than 0.001 GiB"), ("lots", "a finite number")]:
        monkeypatch.setenv(SETTING, setting)
        with pytest.raises(pp.InputError, match=message):
            open_set(path)


def test_a_model_that_compresses_as_usual_opens_at_any_limit(tmp_path, monkeypatch):
    pp.write(pp.Birkhoff(20), tmp_path / "set.mps.gz")
    monkeypatch.setenv(SETTING, "0")
    assert pp.read(tmp_path / "set.mps.gz").shape == (20, 20)


def test_what_save_writes_is_within_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("polyproj.files.archive.DEFAULT_LIMIT", MEBIBYTE)
    monkeypatch.setattr("polyproj.files.disk.DEFAULT_LIMIT", MEBIBYTE)
    pp.save(pp.Hull(np.eye(512)), tmp_path / "set.polyproj")
    np.testing.assert_array_equal(pp.load(tmp_path / "set.polyproj").vertices, np.eye(512))
