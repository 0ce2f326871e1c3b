input: For how long is my frame covered?
assert:
  - {contains: for 12 years, of: prompt}
  - contains: 12 years
