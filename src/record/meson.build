sources += files(
  'recorder.c',
  'signals.c',
  'workload.c',
)
subdir('checks')
subdir('files')
subdir('interpreters')
subdir('output')
subdir('processes')
subdir('sources')
subdir('threads')
