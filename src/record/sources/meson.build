sources += files(
  'clock_bridge.c',
  'sample_queue.c',
  'sampler.c',
  'side_band.c',
  'stacks.c',
)
