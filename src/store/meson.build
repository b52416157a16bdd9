sources += files(
  'debuginfod.c',
  'debuginfod_log.c',
  'export.c',
  'host.c',
  'id_folder.c',
  'index_file.c',
  'search.c',
  'store.c',
  'unsorted_files.c',
  'upkeep.c',
)
