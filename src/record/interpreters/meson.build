sources += files(
  'copy.c',
  'holder.c',
  'live.c',
  'registry.c',
)
