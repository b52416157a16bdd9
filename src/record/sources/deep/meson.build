sources += files(
  'program.c',
  'reach.c',
  'stacks.c',
)

if have_bpf_programs
  sources += custom_target(
    input: 'copy.bpf.c',
    output: 'copy.bpf.inc',
    depfile: 'copy.bpf.d',
    command: compile_bpf,
  )
endif
