sources += files(
  'intake.c',
  'jit_files.c',
  'map_follower.c',
  'overwrites.c',
  'table.c',
)
