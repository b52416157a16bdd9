sources += files(
  'build.c',
  'file.c',
  'machine.c',
  'open_file.c',
  'version.c',
)
