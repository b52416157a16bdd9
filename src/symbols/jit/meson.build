sources += files(
  'jitdump.c',
  'perf_map.c',
)
