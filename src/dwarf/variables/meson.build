sources += files(
  'entry.c',
  'locations.c',
  'type_size.c',
  'variables.c',
)
