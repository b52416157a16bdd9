sources += files(
  'build.c',
  'join.c',
  'lookup.c',
  'pages.c',
  'policy.c',
  'unit.c',
)
