sources += files(
  'describe.c',
)
subdir('export')
subdir('format')
subdir('live')
subdir('names')
subdir('watch')
