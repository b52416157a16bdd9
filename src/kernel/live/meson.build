sources += files(
  'bpf_programs.c',
  'change.c',
  'code_inventory.c',
  'files.c',
  'generated_lines.c',
  'kallsyms_file.c',
  'kallsyms_pass.c',
  'module_list.c',
  'module_reading.c',
  'module_record.c',
  'module_table.c',
  'output.c',
)
