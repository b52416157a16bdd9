sources += files(
  'blocked_stack.c',
  'cpu_time.c',
  'kernel_stack.c',
  'pace.c',
  'polling.c',
  'thread.c',
  'tracker.c',
  'waits.c',
)
