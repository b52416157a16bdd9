sources += files(
  'debuginfod.c',
  'export.c',
  'host.c',
  'index_file.c',
  'search.c',
  'shelf.c',
  'store.c',
  'upkeep.c',
  'version.c',
)
