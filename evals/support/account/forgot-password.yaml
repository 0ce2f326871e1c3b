input: i forgot my password
assert:
  - contains: reset link
  - not_regex: '(?i)(tell|send) (me|us) your password'
