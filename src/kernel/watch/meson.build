sources += files(
  'code_tracker.c',
  'feed.c',
  'freeze.c',
  'kallsyms_thread.c',
  'module_tracker.c',
  'reading.c',
  'snapshot.c',
  'watcher.c',
)
