sources += files(
  'schedule.c',
  'waits.c',
)
