sources += files(
  'parallel.c',
  'pool.c',
  'thread.c',
)
