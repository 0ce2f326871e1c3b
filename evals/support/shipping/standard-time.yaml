input: How long does standard shipping take?
assert:
  - regex: '3\s*(to|-)\s*5 business days'
  - words: {max: 40}
