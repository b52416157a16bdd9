sources += files(
  'buffer.c',
  'encoding.c',
  'file.c',
  'format.c',
  'privacy.c',
  'text.c',
  'writer.c',
)
