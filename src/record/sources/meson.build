sources += files(
  'sample_queue.c',
  'sampler.c',
  'side_band.c',
  'stacks.c',
)
