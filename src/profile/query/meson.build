sources += files(
  'call_tree.c',
  'event_name.c',
  'events.c',
  'filter.c',
  'function_name.c',
  'groups.c',
  'labels.c',
  'namesakes.c',
  'query.c',
  'shares.c',
  'stable_name.c',
)
