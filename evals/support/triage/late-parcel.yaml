input: {triage: My parcel is a week late.}
assert:
  - json_schema:
      type: object
      required: [category, escalate]
      properties: {escalate: {type: boolean}}
  - {equals: shipping, at: category}
