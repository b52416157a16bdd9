sources += files(
  'recorder.c',
  'signals.c',
  'workload.c',
)
subdir('files')
subdir('output')
subdir('processes')
subdir('sources')
subdir('threads')
