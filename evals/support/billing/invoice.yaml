input: Where can I get a copy of my invoice?
assert:
  - contains_any: [Billing page, billing section]
