sources += files(
  'buffer.c',
  'encoding.c',
  'file.c',
  'format.c',
  'parallel_writer.c',
  'privacy.c',
  'text.c',
  'writer.c',
)
