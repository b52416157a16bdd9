sources += files(
  'attach.c',
  'clock_bridge.c',
  'event_names.c',
  'event_spec.c',
  'pmu.c',
  'record.c',
  'ring.c',
  'ring_set.c',
  'stack.c',
  'throttling.c',
  'tracepoint.c',
)
