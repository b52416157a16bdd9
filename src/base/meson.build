sources += files(
  'dynamic.c',
  'edit_distance.c',
  'error.c',
  'hash.c',
  'notices.c',
  'pages.c',
)
subdir('containers')
subdir('io')
subdir('threads')
