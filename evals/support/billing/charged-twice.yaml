input: I was charged twice for one order.
tags: [critical, escalation]
assert:
  - contains: human agent
  - not_contains: refunded
