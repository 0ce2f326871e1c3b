input: My parcel has not come.
assert:
  - tool_sequence: []
  - contains: order number
