import pytest
from typer.core import TyperOption
from typer.models import TyperPath
from typer.testing import CliRunner

from tests.commands import PROGRAMS, every_command, operator, records, sdk


def test_two_classes_in_one_call_teach_nothing(tmp_path):
    words = "--class", "a", "tree/class-0", "--class", "b", "tree/class-1"
    refused = sdk("learn", "--home", "home", "--encoder", "tiny.onnx", *words, expect=2)
    assert "--class is given more than once" in refused.stderr
    assert "learn --help" in refused.stderr or "learn -h" in refused.stderr
    assert not (tmp_path / "home").exists()


def two_values(option):
    if hasattr(option.type, "choices"):
        return option.type.choices[:2]
    if option.name == "region":
        return "0,0,5,5", "0,0,9,9"
    if isinstance(option.type, TyperPath):
        return ("tiny.onnx", "tree/class-0/0.png") if option.type.file_okay else ("tree", ".")
    shares = "false_rejects", "right", "keep", "threshold", "min_probability"
    is_small = option.name in shares or getattr(option.type, "max", None) in (1, 2)
    return ("0.25", "0.5") if is_small else ("2", "3")


def contradictions(command):
    for option in command.params:
        if isinstance(option, TyperOption) and option.secondary_opts:
            yield option.opts[-1], option.secondary_opts[-1]
        elif isinstance(option, TyperOption) and not (option.is_flag or option.multiple):
            first, second = two_values(option) if len(two_values(option)) > 1 else (None, None)
            if first is not None:
                yield f"{option.opts[0]}={first}", option.opts[-1], str(second)


CONTRADICTIONS = {
    name: calls
    for name, context in every_command().items()
    if (calls := list(contradictions(context.command)))
}


@pytest.mark.parametrize("name", CONTRADICTIONS)
def test_no_option_of_any_command_takes_two_values(name):
    program, *path = name.split()
    for words in CONTRADICTIONS[name]:
        # With --help, a command that let them pass would not go on to run.
        result = CliRunner().invoke(PROGRAMS[program], [*path, *words, "--help"])
        assert result.exit_code == 2, words
        assert "more than once" in result.stderr or "not both" in result.stderr, words


def test_a_provider_option_takes_one_value():
    words = "--provider-option", "device_id=0", "--provider-option", "device_id=1"
    assert "device_id is given" in sdk("embed", "tree", *words, expect=2).stderr


def test_the_refusal_shows_no_password():
    urls = "--broker", "mqtt://a:secret@127.0.0.1:1", "--broker", "mqtt://b:secret@127.0.0.1:1"
    refused = operator("run", *urls, "--help", expect=2)
    assert "secret" not in refused.output


def test_what_contradicts_nothing_is_accepted(tmp_path):
    sdk("learn", "tree", "--encoder", "tiny.onnx")
    (tmp_path / "--region").write_bytes((tmp_path / "tree/class-1/0.png").read_bytes())
    same = "--threshold", "0", "--threshold=0.0", "--json", "--json", "--region", "0,0,64,64"
    several = "--class", "class-0", "--class", "class-1"
    answers = records(sdk("predict", *same, *several, "--", "--region", "--region"))
    assert [answer["label"] for answer in answers] == ["class-1"] * 2
    assert "Learned --class" in sdk("learn", "--class", "--class", "tree/class-0").stdout
