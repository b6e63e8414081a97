import re

import click
import pytest

import broker_server.cli
import edge_sdk.cli
import exporter.cli
from tests import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
TEXT = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


def walk(name, command):
    yield name, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for word in command.list_commands(context):
            yield from walk(f"{name} {word}", command.get_command(context, word))


COMMANDS = {
    **dict(walk("edge-sdk", edge_sdk.cli.main)),
    **dict(walk("broker-server", broker_server.cli.main)),
    **dict(walk("exporter", exporter.cli.main)),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_an_example_and_is_documented(name):
    command = COMMANDS[name]
    if command.hidden:
        return
    assert name in command.help.partition("Example")[2]
    assert name in TEXT
    options = [one for one in command.params if isinstance(one, click.Option) and not one.hidden]
    spellings = [[*option.opts, *option.secondary_opts] for option in options]
    assert [flags for flags in spellings if not any(flag in TEXT for flag in flags)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/**/*.md") if page.name not in readme] == []
