sources += files(
  'jit_runtime.c',
  'object.c',
  'source_function.c',
  'spelling.c',
  'truncation.c',
)
