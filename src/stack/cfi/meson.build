sources += files(
  'expression.c',
  'frame_program.c',
  'frame_section.c',
)
