sources += files(
  'call_tree.c',
  'events.c',
  'labels.c',
  'shares.c',
  'stable_name.c',
)
