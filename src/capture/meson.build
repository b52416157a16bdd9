sources += files(
  'reader.c',
  'writer.c',
)
subdir('coding')
subdir('container')
