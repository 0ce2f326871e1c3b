input: {file: images/dark-background.png}
expected:
  image: {width: 64, height: 48, background: black}
  objects:
    - {label: white circle, box: [8, 10, 34, 36]}
    - {label: green rectangle, box: [42, 6, 56, 42]}
