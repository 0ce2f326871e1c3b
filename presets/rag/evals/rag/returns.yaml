input: How long do I have to return a bicycle?
assert:
  - {contains: within 45 days, of: prompt}
  - contains: 45 days
