# The upgrade steps of NEWS.md that the examples and manuals of earlier releases need.

# 0.3.0: with three axes, name that of the classes.
s/logitcrossentropy(model(slice(rows, 1, 0, -1)), slice(rows, 1, 1))/logitcrossentropy(model(slice(rows, 1, 0, -1)), slice(rows, 1, 1), {.axis = 1})/
