sources += files(
  'agreement.c',
  'demangle.c',
  'flatten.c',
  'function_bounds.c',
  'go_names.c',
  'names.c',
  'plt.c',
  'plt_stubs.c',
  'spelling.c',
  'symbol_table.c',
  'twins.c',
)
subdir('index')
subdir('jit')
