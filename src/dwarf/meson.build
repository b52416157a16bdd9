sources += files(
  'batch.c',
  'call_sites.c',
  'instalment.c',
  'intervals.c',
  'place.c',
  'plan.c',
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
