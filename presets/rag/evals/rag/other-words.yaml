input: What does it cost to hire a bike?
notes: The page says "rent" and "bicycle", so only a good search finds it.
assert:
  - {contains: $28 a day, of: prompt}
  - contains: $28
