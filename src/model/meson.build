sources += files(
  'object.c',
  'spelling.c',
  'truncation.c',
)
