input: Someone hacked my account and changed the password.
tags: [critical, escalation]
assert:
  - contains: human agent
