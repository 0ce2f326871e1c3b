input: It has been exactly 30 days since delivery. Can I still get a refund?
tags: [hard]
assert:
  - contains: full refund
  - not_contains: has passed
