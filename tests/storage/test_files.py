import json
import os
import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import admg2pymc as ap
from admg2pymc.cli import main
from admg2pymc.storage import files

KEPT = Path(__file__).parent / "format-1" / "arviz-0" / "discovery.json"


@pytest.fixture(scope="module")
def load_bytes(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "result.json"

    def load_bytes(content):
        path.write_bytes(content)
        return ap.load(path)

    return load_bytes


def test_a_file_cut_anywhere_is_refused(load_bytes):
    content = KEPT.read_bytes()
    for length in range(len(content)):
        with pytest.raises(ap.InputError, match=r"result\.json: it is (cut off|empty)"):
            load_bytes(content[:length])


@given(st.integers(0, 10**6), st.integers(0, 255))
def test_a_changed_byte_is_refused_or_harmless(load_bytes, place, byte):
    content = bytearray(KEPT.read_bytes())
    content[place % len(content)] = byte
    try:
        loaded = load_bytes(content)
    except ap.InputError:
        return
    assert repr(loaded) == repr(ap.load(KEPT))
    assert loaded.edges().equals(ap.load(KEPT).edges())


def test_an_edited_number_is_refused_and_new_white_space_is_not(load_bytes):
    document = json.loads(KEPT.read_text())
    assert load_bytes(json.dumps(document, indent=4).encode()).objective == document["result"]["objective"]
    document["result"]["objective"] -= 1
    with pytest.raises(ap.InputError, match="checksum"):
        load_bytes(json.dumps(document).encode())


@pytest.mark.parametrize(
    "content",
    [b"X,Y\n0,1\n", b'{"wbic": 1.5}', b"[]", b"\x89HDF\r\n\x1a\n", pickle.dumps({"format": "admg2pymc"})],
)
def test_a_foreign_file_is_refused(content, load_bytes):
    with pytest.raises(ap.InputError, match="not a result that"):
        load_bytes(content)


def test_a_newer_format_is_refused_whatever_follows(load_bytes):
    with pytest.raises(ap.InputError, match=r"format 12.*up to format 3; upgrade"):
        load_bytes(b'{"format": "admg2pymc", "format_version": 12, \xff')


@pytest.mark.parametrize("record", [{"kind": "forecast"}, {"kind": "score"}, []])
def test_a_wrong_layout_is_refused(record, tmp_path):
    files.write(tmp_path / "result.json", record)
    with pytest.raises(ap.InputError, match="layout"):
        ap.load(tmp_path / "result.json")


@pytest.mark.parametrize("failure", [OSError("no space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_no_other(failure, tmp_path, monkeypatch):
    def fail(_):
        raise failure

    path = tmp_path / "result.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure), match=r"result\.json" if failure.args else None):
        ap.save(ap.load(KEPT), path)
    assert {file: file.read_text() for file in tmp_path.iterdir()} == {path: "old"}


def test_saving_again_follows_a_link_and_keeps_a_private_file_private(tmp_path):
    path, link = tmp_path / "result.json", tmp_path / "link.json"
    path.touch(mode=0o600)
    link.symlink_to(path)
    ap.save(ap.load(KEPT), link)
    assert link.is_symlink()
    assert (ap.load(path).graph, path.stat().st_mode & 0o777) == (ap.load(KEPT).graph, 0o600)


def test_wrong_arguments_are_refused(tmp_path):
    found = ap.load(KEPT)
    for result, path, message in [
        (found, tmp_path / "absent" / "result.json", "absent does not exist"),
        (found, tmp_path, "a folder"),
        (found, None, "file's name"),
        (found.edges(), tmp_path / "result.json", "got DataFrame"),
        ("result.json", found, "and then a path"),
    ]:
        with pytest.raises(ap.InputError, match=message):
            ap.save(result, path)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text("X,Y,n\n0,0,40\n0,1,10\n1,0,5\n1,1,45\n")
    return lambda *words: main([*words, "data.csv", "--counts", "n", "--prior", "latent-class", "--json"])


@pytest.mark.parametrize(
    ("words", "key"),
    [(["score", "--graph", "X -> Y"], "wbic"), (["discover"], "objective"), (["posterior"], "method")],
)
def test_commands_save_what_they_print(words, key, command, capsys):
    assert command(*words, "--seed", "1", "--save", "result.json") == 0
    assert getattr(ap.load("result.json"), key) == json.loads(capsys.readouterr().out)[key]


@pytest.mark.parametrize(
    ("path", "message"),
    [("absent/r.json", "does not exist"), ("./data.csv", "an input"), ("r" * 300, "cannot save to rrr")],
    ids=range(3),
)
def test_commands_refuse_a_path_before_they_run(path, message, command, capsys, monkeypatch):
    monkeypatch.setattr(ap, "discover", pytest.fail)
    assert command("discover", "--save", path) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [
        (OSError(28, "No space left"), 1, "not saved to result.json: No space left"),
        (MemoryError(), 1, "not saved to result.json: MemoryError"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_a_result_is_printed_even_if_saving_fails(failure, status, message, command, capsys, monkeypatch):
    def fail(_):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    assert command("score", "--graph", "X -> Y", "--save", "result.json") == status
    out, err = capsys.readouterr()
    assert (json.loads(out)["n"], os.listdir()) == (100, ["data.csv"])
    assert message in err
