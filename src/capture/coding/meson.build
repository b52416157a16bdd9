sources += files(
  'journal.c',
  'manifest.c',
  'samples.c',
  'wire.c',
)
