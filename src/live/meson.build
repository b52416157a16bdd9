sources += files(
  'bpf_programs.c',
  'bpf_table.c',
  'bpf_table_loader.c',
  'cgroup.c',
  'code_census.c',
  'code_tracker.c',
  'debug_file.c',
  'fuse.c',
  'image.c',
  'kallsyms_file.c',
  'kallsyms_pass.c',
  'kernel.c',
  'kernel_change.c',
  'kernel_output.c',
  'lookup.c',
  'loose_lines.c',
  'mapped_file.c',
  'maps.c',
  'module_list.c',
  'module_record.c',
  'module_survey.c',
  'module_table.c',
  'module_tracker.c',
  'mounts.c',
  'perf_map.c',
  'process.c',
  'procfs.c',
)

# BPF programs need clang and libbpf's headers. Without them, the file table reports that it was left out.
clang = find_program('clang', required: get_option('libbpf'))
have_bpf_programs = have_libbpf and clang.found()
add_project_arguments('-DHAVE_BPF_PROGRAMS=@0@'.format(have_bpf_programs.to_int()), language: 'c')

if have_bpf_programs
  # clang does not search the host's own headers when its target is BPF.
  multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
  compile_bpf = [
    find_program(meson.project_source_root() / 'scripts/compile-bpf'), '@INPUT@', '@OUTPUT@', '@DEPFILE@', clang,
    '-I' + meson.project_source_root() / 'include', '-I' + meson.project_source_root() / 'src',
    '-idirafter', dependency('libbpf').get_variable('includedir'), '-idirafter', '/usr/include' / multiarch,
  ]
  sources += custom_target(
    input: 'bpf_table.bpf.c',
    output: 'bpf_table.bpf.inc',
    depfile: 'bpf_table.bpf.d',
    command: compile_bpf,
  )
endif
