sources += files(
  'stacks/bpftool.c',
  'stacks/bpftrace.c',
  'stacks/json_scan.c',
  'stacks/stack_map.c',
  'table.c',
  'table_loader.c',
)

# BPF programs need clang and libbpf's headers. Without them, the file table reports that it was left out.
clang = find_program('clang', required: get_option('libbpf'))
have_bpf_programs = have_libbpf and clang.found()
add_project_arguments('-DHAVE_BPF_PROGRAMS=@0@'.format(have_bpf_programs.to_int()), language: 'c')

if have_bpf_programs
  # clang does not search the host's own headers when its target is BPF.
  multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
  headers_root = dependency('libbpf').get_variable('includedir')
  compile_bpf = [
    find_program(meson.project_source_root() / 'scripts/compile-bpf'), '@INPUT@', '@OUTPUT@', '@DEPFILE@', clang,
    '-I' + meson.project_source_root() / 'include', '-I' + meson.project_source_root() / 'src',
    '-idirafter', headers_root, '-idirafter', headers_root / multiarch, '-idirafter', '/usr/include' / multiarch,
  ]
  sources += custom_target(
    input: 'table.bpf.c',
    output: 'table.bpf.inc',
    depfile: 'table.bpf.d',
    command: compile_bpf,
  )
endif
