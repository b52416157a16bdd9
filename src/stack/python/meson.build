sources += files(
  'build.c',
  'frames.c',
  'lines.c',
  'objects.c',
)
