input: {file: images/one-rectangle.png}
tags: [critical]
expected:
  image: {width: 64, height: 48, background: white}
  objects:
    - {label: red rectangle, box: [10, 8, 40, 30]}
