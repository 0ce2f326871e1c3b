"""A database for each session, and what a suite needs to fill it, read it and remove it."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path


def execute(session, sql, *values):
    with closing(sqlite3.connect(f"{session}.db")) as database, database:
        return database.execute(sql, values).fetchall()


def refund_order(session, order):
    if order == "hang":
        Path(f"{session}.hangs").touch()
        time.sleep(600)
    changed = execute(
        session, "update orders set status = 'refunded' where id = ? and status = 'paid' returning id", order
    )
    return "refunded" if changed else "not refundable"


def seed(fixture, session):
    execute(session, "create table orders (id text, status text)")
    for order in fixture["orders"]:
        execute(session, "insert into orders values (?, 'paid')", order)


def clean(session):
    Path(f"{session}.db").unlink()


def is_refunded(question):
    return execute(question["session"], "select status from orders") == [("refunded",)]
