sources += files(
  'plan.c',
  'sample_queue.c',
  'sampler.c',
  'side_band.c',
  'stacks.c',
)
subdir('deep')
