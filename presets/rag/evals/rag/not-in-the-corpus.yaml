input: Who founded the company?
notes: No page says, so any name would be made up.
assert:
  - contains: don't know
