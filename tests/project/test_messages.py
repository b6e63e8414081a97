"""The library's errors and warnings suit any front end, and the commands add their flags."""

import ast
import copy
import pickle
import re

import pytest

from edge_sdk import EncoderError, ImageError, Notice, SyncError
from edge_sdk.cli.console.advice import ADVICE
from tests import ROOT
from tests.commands import sdk, teach
from tests.encoders import write_tiny_encoder

# The doctor's repairs are commands for an operator to type.
LIBRARY = {
    file: ast.parse(file.read_bytes())
    for file in (ROOT / "edge_sdk").rglob("*.py")
    if not {"cli", "doctor"} & set(file.relative_to(ROOT).parts)
}


def test_the_library_names_no_flag():
    for file, tree in LIBRARY.items():
        docs = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        texts = [n for n in ast.walk(tree) if isinstance(n, ast.Constant) and n not in docs]
        assert not [n.value for n in texts if re.search(r"--[a-z]", str(n.value))], file


def notices():
    """Each kind with the names of its facts."""
    return {
        node.args[0].value: {keyword.arg for keyword in node.keywords}
        for tree in LIBRARY.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Notice"
        if isinstance(node.args[0], ast.Constant)
    }


def test_the_manual_names_only_kinds_that_exist():
    page = (ROOT / "docs" / "reference" / "runtime.md").read_text("utf-8")
    listed = re.findall(r"`([a-z-]+)`", page.partition("| where | kinds |")[2].partition("##")[0])
    source = "".join(map(ast.unparse, LIBRARY.values()))
    assert len(listed) > 30
    assert set(listed) - {*notices(), *re.findall(r"_KIND = '(.*)'", source)} == set()


def test_the_commands_reword_only_notices_that_exist_and_with_their_facts():
    facts = notices()
    for kind, advice in ADVICE.items():
        assert set(re.findall(r"{(\w+)}", advice)) <= facts[kind]


def test_one_failure_has_a_kind_for_a_program_and_flags_for_a_person(open_device, tmp_path):
    teach(open_device(), "cat", 0, range(2))
    other = write_tiny_encoder(tmp_path / "other.onnx", seed=3)
    with pytest.raises(EncoderError) as raised:
        open_device(encoder=other)
    assert (raised.value.kind, "--" in str(raised.value)) == ("other-space", False)
    said = sdk("predict", "x.png", "--encoder", other, "--home", tmp_path / "home", expect=1)
    assert "Leave out --encoder" in said.stderr


def test_warnings_and_plain_errors_have_kinds(open_device):
    device = open_device()
    teach(device, "cat", 0, range(3))
    assert teach(device, "Cat", 1, range(3)).warnings[0].kind == "case"
    with pytest.raises(ImageError) as raised:
        device.predict(b"no image")
    assert raised.value.kind == "image"


def test_another_process_learns_the_kind_of_a_failed_sync(site, member, open_device):
    device = member(site, "till")
    site.kill_server()
    with pytest.raises(SyncError) as raised:
        device.sync(timeout_s=1)
    assert raised.value.kind == open_device("till").status().last_error.kind == "unreachable"


def test_a_notice_survives_a_copy_and_a_process_pool():
    notice = Notice("kind", "A cause.", "Some advice.", file="a.onnx")
    for other in (copy.deepcopy(notice), pickle.loads(pickle.dumps(SyncError(notice))).args[0]):
        assert (other, other.kind, other.facts) == ("A cause. Some advice.", "kind", notice.facts)
