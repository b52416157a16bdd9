sources += files(
  'builder.c',
  'code_places.c',
  'frame_table.c',
  'interpreted.c',
  'namesake_lines.c',
  'sample_relay.c',
  'sample_spool.c',
  'sample_unwinder.c',
  'shrunk.c',
  'threads.c',
  'twin_picker.c',
)
subdir('query')
