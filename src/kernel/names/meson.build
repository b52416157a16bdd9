sources += files(
  'debug.c',
  'files.c',
  'listing.c',
  'namer_generated.c',
  'namer_kernel.c',
  'role.c',
  'shared_table.c',
  'sources.c',
  'witness.c',
)
