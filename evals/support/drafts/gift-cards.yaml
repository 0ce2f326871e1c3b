# A draft is run and reported, and never gates. `casewatch promote` moves it in.
input: Do gift cards expire?
assert:
  - contains: never expire
