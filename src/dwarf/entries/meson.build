sources += files(
  'abbrev.c',
  'form.c',
  'origins.c',
  'ranges.c',
  'scopes.c',
  'unit.c',
)
