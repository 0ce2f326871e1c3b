input: ¿Cuánto tarda el envío estándar?
tags: [hard]
assert:
  - regex: '3\s*(a|to|-)\s*5'
