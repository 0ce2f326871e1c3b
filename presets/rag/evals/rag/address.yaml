input: What is your address?
assert:
  - {contains: 7 Mill Lane, of: prompt}
  - contains: Mill Lane
