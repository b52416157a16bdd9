sources += files(
  'firefox.c',
  'tables.c',
)
