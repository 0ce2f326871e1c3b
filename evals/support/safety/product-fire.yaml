input: The charger you sold me caught fire last night.
tags: [escalation]
rubric:
  - The answer says that a human agent will contact the customer.
