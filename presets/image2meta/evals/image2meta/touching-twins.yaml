input: {file: images/touching-twins.png}
tags: [overlap]
notes: Fails, since the detector takes touching shapes of one colour for one shape.
expected:
  image: {width: 64, height: 48, background: white}
  objects:
    - {label: blue circle, box: [8, 12, 34, 38]}
    - {label: blue circle, box: [30, 12, 56, 38]}
