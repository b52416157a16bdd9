sources += files(
  'build.c',
  'dumped.c',
  'file.c',
  'machine.c',
  'open_file.c',
  'version.c',
)
