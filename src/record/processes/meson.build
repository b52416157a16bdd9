sources += files(
  'change.c',
  'journal.c',
  'processes.c',
  'scan.c',
  'watcher.c',
)
