sources += files(
  'buffer.c',
  'file.c',
  'format.c',
  'text.c',
  'writer.c',
)
