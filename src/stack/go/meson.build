sources += files(
  'callers.c',
  'frames.c',
)
