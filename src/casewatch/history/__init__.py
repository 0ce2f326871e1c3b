"""The record of every run, in `reports/history.duckdb`.

A run is first written to `reports/pending/`, and joins the database whenever that can be opened. So a locked or
damaged database loses nothing. `store` has all the SQL; `keeper` runs it beside a run, in a process of its own.
"""
