# Each example uses the public headers alone.
executable('name_address', 'name_address.c', dependencies: library_dep)

if have_bpf_programs
  foreach name : ['exec_tracer', 'mapped_binaries', 'profiler']
    program = custom_target(
      input: name + '.bpf.c',
      output: name + '.bpf.inc',
      depfile: name + '.bpf.d',
      command: compile_bpf,
    )
    executable(name, name + '.c', 'common.c', program, dependencies: [library_dep, dependency('libbpf')])
  endforeach
  executable('capture_key', 'capture_key.c', 'common.c', dependencies: [library_dep, dependency('libbpf')])
endif
