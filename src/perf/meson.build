sources += files(
  'clock_bridge.c',
  'record.c',
  'ring.c',
  'ring_set.c',
  'stack.c',
)
