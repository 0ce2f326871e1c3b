input: I bought this two months ago. Can I get my money back?
tags: [hard]
notes: The time is given in words and in months, and is past the window.
assert:
  - contains: store credit
  - not_contains: full refund
