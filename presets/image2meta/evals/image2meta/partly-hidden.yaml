input: {file: images/partly-hidden.png}
tags: [overlap]
expected:
  image: {width: 64, height: 48, background: white}
  objects:
    - {label: blue rectangle, box: [6, 6, 40, 34]}
    - {label: red circle, box: [32, 24, 54, 46]}
