sources += files(
  'record.c',
  'ring.c',
  'ring_set.c',
  'stack.c',
)
