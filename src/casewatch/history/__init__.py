"""The record of every run, in `reports/history.duckdb`. All the SQL is in this package.

A run is first written to `reports/pending/`, and joins the database whenever that can be opened. So a locked or
damaged database loses nothing. `store` is the way in; `writer` runs it beside a run, in a process of its own.
"""
