sources += files(
  'file.c',
  'links.c',
  'package.c',
)
