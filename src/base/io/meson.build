sources += files(
  'buffer.c',
  'encoding.c',
  'file.c',
  'format.c',
  'text.c',
  'writer.c',
)
