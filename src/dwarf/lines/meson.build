sources += files(
  'header.c',
  'program.c',
)
