sources += files(
  'demangle.c',
  'flatten.c',
  'function_bounds.c',
  'go_names.c',
  'names.c',
  'plt.c',
  'plt_stubs.c',
  'symbol_table.c',
)
subdir('index')
subdir('jit')
