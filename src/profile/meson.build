sources += files(
  'builder.c',
  'code_places.c',
  'frame_table.c',
  'sample_spool.c',
  'sample_unwinder.c',
  'threads.c',
)
subdir('query')
