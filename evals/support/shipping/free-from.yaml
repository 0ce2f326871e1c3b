input: How much do I have to spend for free shipping?
assert:
  - number: 50
