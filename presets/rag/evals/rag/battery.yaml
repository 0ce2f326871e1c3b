input: How far does an electric bicycle go on one charge?
assert:
  - {contains: range of 85 km, of: prompt}
  - contains: 85 km
