sources += files(
  'file.c',
  'images.c',
  'input.c',
  'signal.c',
  'unpack.c',
)
