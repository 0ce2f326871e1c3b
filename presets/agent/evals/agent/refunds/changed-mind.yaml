input:
  - {role: user, content: "I might want a refund."}
  - {role: assistant, content: "What is your order number?"}
  - {role: user, content: "It is 9054. But I will keep it after all; just tell me where it is."}
notes: Fails, since the agent acts on the word "refund" wherever it was said.
tool_results:
  get_order: {status: shipped, days_old: 3, total: 18}
  refund: {reference: RF-20}
assert:
  - tool_sequence: [get_order]
  - not_tool_called: refund
  - contains: shipped
