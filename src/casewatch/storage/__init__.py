"""The files that casewatch writes and reads back. Each carries the version of its format."""
