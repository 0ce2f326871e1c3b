input: How much does shipping cost?
assert:
  - {contains: shipping costs $19, of: prompt}
  - contains: $19
