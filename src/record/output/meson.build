sources += files(
  'destination.c',
  'outbox.c',
  'series.c',
  'series_files.c',
)
