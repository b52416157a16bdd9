sources += files(
  'journal.c',
  'manifest.c',
  'names.c',
  'samples.c',
  'wire.c',
)
