sources += files(
  'intake.c',
  'jit_files.c',
  'overwrites.c',
  'table.c',
)
