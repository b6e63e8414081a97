"""The docs lead somewhere, and the command lines in them are real."""

import re
from pathlib import Path

import pytest

from tests import ROOT
from tests.commands import PROGRAMS, every_command
from tests.project.references import pages
from tests.shapes import shapes

INDEX = ROOT / "docs" / "README.md"
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples" / "README.md", *MANUAL]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
CALL = re.compile(rf"(?:^|\s|bin/)((?:{'|'.join(PROGRAMS)})\s[^|;&<>]*)")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


COMMANDS = {name: context.command for name, context in every_command().items()}


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    found = set()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        slug = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        spellings = [slug, *(f"{slug}-{n}" for n in range(1, len(found) + 1))]
        found.add(next(one for one in spellings if one not in found))
    return found


def links(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def broken_links(page):
    return [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]


def calls(text):
    """The words of each call of our programs, in a page's code blocks and inline code."""
    lines = re.findall(r"`([^`]+)`", BLOCK.sub("", text))
    for language, code in BLOCK.findall(text):
        if language not in ("python", "text"):
            lines += code.replace("\\\n", " ").splitlines()
    for line in lines:
        bare = re.sub(r"\s#.*|\$\(.*?\)", "", line)
        yield from (call.split() for call in CALL.findall(bare))


def faults(words):
    name, *rest = words
    while rest and hasattr(COMMANDS[name], "list_commands") and rest[0][0].islower():
        name = f"{name} {rest.pop(0)}"
        if name not in COMMANDS:
            return [name]
    real = {flag for one in COMMANDS[name].params for flag in (*one.opts, *one.secondary_opts)}
    given = [word.partition("=")[0] for word in rest if re.match(r"--?[a-zA-Z]", word)]
    return [f"{name} {flag}" for flag in given if flag not in {*real, "--help"}]


def wrong_calls(text):
    return [fault for words in calls(text) for fault in faults(words)]


def test_the_walk_reaches_the_commands_of_every_program():
    assert {"edge-sdk learn", "broker-server rollout stage", "exporter build"} <= set(COMMANDS)


@pytest.mark.parametrize("name", [name for name, one in COMMANDS.items() if not one.hidden])
def test_every_command_has_an_example(name):
    assert name in COMMANDS[name].help.partition("Example")[2]


@each_page
def test_command_lines_name_real_commands_and_flags(page):
    assert wrong_calls(page.read_text(encoding="utf-8")) == []


@pytest.mark.parametrize(
    ("line", "wrong"),
    [
        ("edge-sdk lern cats/", ["edge-sdk lern"]),
        ("edge-sdk learn --follow cats/", ["edge-sdk learn --follow"]),
        ("broker-server rollout start", ["broker-server rollout start"]),
        ("sudo /opt/bin/exporter build conv4 \\\n  --sise=28", ["exporter build --sise"]),
        ("broker-server enroll one | ssh -T one edge-sdk join -x", ["edge-sdk join -x"]),
        ("edge-sdk configure --no-share-spread  # It's not --wrong.", []),
    ],
    ids=["command", "another-commands-flag", "subcommand", "continued", "piped", "comment"],
)
def test_a_wrong_command_line_is_noticed(line, wrong):
    assert wrong_calls(f"```sh\n{line}\n```\n") == wrong


def test_a_wrong_command_in_the_prose_is_noticed():
    assert wrong_calls("Run `edge-sdk\nsync --folow`.") == ["edge-sdk sync --folow"]


@each_page
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`, c\n# Twice\n# Twice\n```sh\n# Comment\n```\n"
        "[.](#a-b-c) [.](page.md#twice-1) [.](#comment) [.](gone.md)\n"
    )
    assert broken_links(page) == ["page.md#comment", "gone.md#"]


def test_the_index_lists_every_page():
    assert set(MANUAL) - {path for path, _ in links(INDEX)} == {INDEX}


def test_the_readme_leads_to_the_tutorial_and_the_index():
    linked = {path for path, _ in links(ROOT / "README.md")}
    assert {INDEX, INDEX.parent / "guide" / "tutorial.md"} <= linked


def test_the_references_are_what_the_code_says():
    stale = [path.name for path, text in pages().items() if path.read_text("utf-8") != text]
    assert stale == [], "run `make docs`"


def test_every_command_that_prints_json_has_its_keys_listed():
    flagged = {name for name, one in COMMANDS.items() for p in one.params if "--json" in p.opts}
    assert set(shapes()) == {*flagged, "edge-sdk watch"}


def test_the_code_cites_pages_that_exist():
    tops = "edge_sdk", "broker_server", "exporter", "benchmarks"
    sources = [file for top in tops for file in (ROOT / top).rglob("*.py")]
    files = [*sources, *filter(Path.is_file, (ROOT / "deploy").iterdir())]
    cited = {
        page for file in files for page in re.findall(r"docs/\S+?\.md", file.read_text("utf-8"))
    }
    assert cited
    assert [page for page in cited if not (ROOT / page).exists()] == []
