sources += files(
  'object.c',
  'spelling.c',
)
