sources += files(
  'all_units.c',
  'batch.c',
  'call_sites.c',
  'intervals.c',
  'place.c',
  'reader.c',
  'sources.c',
  'table.c',
  'unit_map.c',
  'worker.c',
)
subdir('entries')
subdir('files')
subdir('lines')
subdir('variables')
