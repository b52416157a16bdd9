sources += files(
  'frames.c',
)
