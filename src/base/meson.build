sources += files(
  'dynamic.c',
  'error.c',
  'hash.c',
  'notices.c',
)
subdir('containers')
subdir('io')
subdir('threads')
