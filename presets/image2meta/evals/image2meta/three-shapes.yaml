input: {file: images/three-shapes.png}
expected:
  image: {width: 64, height: 48, background: white}
  objects:
    - {label: red circle, box: [4, 4, 24, 24]}
    - {label: green triangle, box: [34, 4, 60, 26]}
    - {label: blue rectangle, box: [12, 32, 52, 44]}
