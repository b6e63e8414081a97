"""The statements on the database's copy of the operators' history."""

from sqlalchemy import select

from broker_server.database import tables as t
from broker_server.database.queries import Transaction


def add_action(transaction: Transaction, id_: str, line: bytes) -> None:
    transaction.save(t.actions, [{"id": id_, "line": line}])


def action_lines(transaction: Transaction) -> list[bytes]:
    return [line for (line,) in transaction.all(select(t.actions.c.line))]
