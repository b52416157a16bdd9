sources += files(
  'decoder.c',
  'follow.c',
  'frame_size.c',
  'inference.c',
)
