input: My teapot arrived cracked!
rubric:
  - The answer apologises to the customer.
  - The answer offers a replacement.
notes: >-
  The answer is right and the recorded grader, a very small model, is wrong about the second criterion.
  Its verdict stands as it was given. `casewatch calibrate` measures how often a grader errs like this.
