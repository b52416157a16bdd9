sources += files(
  'debuginfod.c',
  'export.c',
  'host.c',
  'index_file.c',
  'loose_files.c',
  'search.c',
  'shelf.c',
  'store.c',
  'upkeep.c',
  'version.c',
)
