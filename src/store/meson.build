sources += files(
  'debuginfod.c',
  'export.c',
  'host.c',
  'id_folder.c',
  'index_file.c',
  'loose_files.c',
  'search.c',
  'store.c',
  'upkeep.c',
  'version.c',
)
