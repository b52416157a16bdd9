sources += files(
  'cgroup.c',
  'debug_file.c',
  'fuse.c',
  'image.c',
  'mapped_file.c',
  'maps.c',
  'mounts.c',
  'path_lookup.c',
  'perf_map.c',
  'process.c',
  'procfs.c',
  'scheduling.c',
)
