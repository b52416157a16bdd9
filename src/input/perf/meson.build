sources += files(
  'features.c',
  'file.c',
  'input.c',
  'listing.c',
  'off_cpu.c',
  'order.c',
  'samples.c',
  'scan.c',
  'stream.c',
)
subdir('events')
