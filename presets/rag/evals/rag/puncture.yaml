input: What do you charge to mend a puncture?
assert:
  - {contains: puncture for $14, of: prompt}
  - contains: $14
