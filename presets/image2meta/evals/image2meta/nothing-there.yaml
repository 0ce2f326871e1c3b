input: {file: images/nothing-there.png}
expected:
  image: {width: 64, height: 48, background: white}
  objects: []
