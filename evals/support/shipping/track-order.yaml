input: "Where is my order #1042?"
rubric:
  - The answer tells the customer how to track the parcel.
