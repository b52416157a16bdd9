sources += files(
  'contents.c',
  'reader.c',
  'writer.c',
)
subdir('coding')
subdir('container')
