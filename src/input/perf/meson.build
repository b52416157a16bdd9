sources += files(
  'features.c',
  'file.c',
  'input.c',
  'listing.c',
  'order.c',
  'samples.c',
  'scan.c',
  'stream.c',
)
subdir('events')
