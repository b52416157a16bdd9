sources += files(
  'collect.c',
  'extents.c',
  'history.c',
  'jit.c',
  'locate.c',
  'mapping_set.c',
  'replay.c',
)
