sources += files(
  'call_tree.c',
  'events.c',
  'filter.c',
  'labels.c',
  'query.c',
  'shares.c',
  'stable_name.c',
)
