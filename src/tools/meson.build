sources += files(
  'doctor.c',
  'identify.c',
  'inspection.c',
  'inspection_text.c',
  'lookup.c',
  'maps.c',
  'overwrite.c',
  'report.c',
  'shrink.c',
  'store_import.c',
  'watch_identities.c',
)
