sources += files(
  'machine.c',
  'rule_cache.c',
  'step.c',
  'stubs.c',
  'tables.c',
  'unwinder.c',
)
subdir('cfi')
subdir('go')
