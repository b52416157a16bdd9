sources += files(
  'reader.c',
  'tar.c',
  'writer.c',
)
