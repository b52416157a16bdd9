cmocka = dependency('cmocka', required: get_option('tests'), disabler: true)

foreach file : run_command('sh', '-c', 'ls test_*.c', check: false).stdout().split()
  name = file.split('.')[0]
  test(name, executable(name, file, dependencies: [internals_dep, cmocka], c_args: ['-Wno-conversion', '-Wno-unused-parameter']))
endforeach
