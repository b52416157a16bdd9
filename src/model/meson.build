sources += files(
  'journal.c',
  'manifest.c',
  'object.c',
  'sample_coding.c',
  'spelling.c',
  'wire.c',
)
