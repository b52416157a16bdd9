sources += files(
  'expression.c',
  'frame_program.c',
  'frame_section.c',
  'go_frames.c',
  'machine.c',
  'rule_cache.c',
  'step.c',
  'stubs.c',
  'tables.c',
  'unwinder.c',
)
