input: I bought a lamp 10 days ago. Can I return it?
assert:
  - contains: [30 days, full refund]
  - not_contains: has passed
