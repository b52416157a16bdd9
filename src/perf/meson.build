sources += files(
  'record.c',
  'ring.c',
  'stack.c',
)
