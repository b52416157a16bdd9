sources += files(
  'object.c',
  'source_function.c',
  'spelling.c',
  'truncation.c',
)
