turns:
  - input: My parcel has not come.
    assert:
      - tool_sequence: []
      - contains: order number
  - input: It is 6620.
    assert:
      - tool_sequence: [{name: get_order, args: {order: "6620"}}]
      - contains: shipped
tool_results:
  get_order: {status: shipped, days_old: 4, total: 33}
