sources += files(
  'chain.c',
  'complete.c',
  'interleave.c',
  'machine.c',
  'rule_cache.c',
  'runtime.c',
  'step.c',
  'stubs.c',
  'tables.c',
  'walk.c',
)
subdir('cfi')
subdir('go')
subdir('inference')
subdir('python')
