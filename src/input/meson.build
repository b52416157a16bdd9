sources += files(
  'input.c',
  'machine.c',
  'merge_heap.c',
  'open.c',
)
subdir('perf')
subdir('trace')
subdir('waits')
subdir('core')
