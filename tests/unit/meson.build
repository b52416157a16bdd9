cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)

foreach name : [
  'test_api',
  'test_base',
  'test_capture_coding',
  'test_code_tracker',
  'test_disasm',
  'test_dwarf',
  'test_index',
  'test_kallsyms_passes',
  'test_stable_name',
  'test_symbols',
  'test_timeline',
  'test_unwind',
]
  test(name, executable(name, name + '.c',
    dependencies: [internals_dep, cmocka],
    c_args: ['-Wno-conversion', '-Wno-unused-parameter'],
  ))
endforeach
