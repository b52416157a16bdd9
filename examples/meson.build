# Each example uses the public headers alone.
foreach name : ['name_address', 'name_process', 'name_in_capture']
  executable(name, name + '.c', dependencies: library_dep)
endforeach
if add_languages('cpp', required: false, native: false)
  executable('name_kernel', 'name_kernel.cc', dependencies: library_dep)
endif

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
