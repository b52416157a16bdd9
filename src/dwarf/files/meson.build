sources += files(
  'file.c',
  'info_stream.c',
  'links.c',
  'package.c',
)
