names:
  1: cat
  2: traffic light
