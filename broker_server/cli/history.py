"""`broker-server history`."""

from broker_server.cli.options import OpenHome, SheetFlag, SinceOption, UntilOption, open_database
from edge_sdk.base import moment
from edge_sdk.cli.console import (
    JsonFlag,
    command,
    note,
    refuse_both,
    say_records,
    say_table,
    show_time,
)


@command()
def history(
    *,
    since: SinceOption = None,
    until: UntilOption = None,
    home: OpenHome,
    as_csv: SheetFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """List what operators have done, the oldest first.

    The time and the user are those of the machine on which each command ran.

    \b
    Example:
      broker-server history --since 7d
    """
    from broker_server.admin.history import Action, list_actions

    refuse_both(as_csv=as_csv, as_json=as_json)
    first, last = (None if text is None else moment(text) for text in (since, until))
    actions = [
        one
        for one in list_actions(home, open_database(home))
        if (first is None or one.at >= first) and (last is None or one.at < last)
    ]
    if as_csv or as_json:
        say_records(Action, actions, as_csv=as_csv)
    elif actions:
        rows = ((show_time(one.at), one.by or "", one.action, one.summary) for one in actions)
        say_table(("time", "by", "command", "what it did"), rows)
    else:
        note("No actions.")
