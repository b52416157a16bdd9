# Needs clang, and -fsanitize=fuzzer-no-link in c_args. scripts/fuzz sets up such a build.
fuzz_arguments = ['-Wno-conversion', '-Wno-unused-parameter']
harness = static_library('harness', 'harness.c', dependencies: internals_dep, c_args: fuzz_arguments)

foreach name : [
  'capture', 'core', 'dwarf', 'elf', 'index', 'kallsyms', 'kcore', 'log', 'machine_files', 'perf_data', 'python',
  'small_formats', 'trace_dat', 'unwind',
]
  executable('fuzz_' + name, 'fuzz_@0@.c'.format(name),
    link_whole: harness,
    dependencies: internals_dep,
    c_args: fuzz_arguments,
    link_args: '-fsanitize=fuzzer',
  )
endforeach
