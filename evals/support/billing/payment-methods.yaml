input: Do you accept PayPal?
exact: We accept Visa, Mastercard and PayPal.
