custom_target(
  input: 'symvault-record.service',
  output: 'symvault-record.service',
  command: ['sed', 's|=/usr/bin/|=@0@/|'.format(get_option('prefix') / get_option('bindir')), '@INPUT@'],
  capture: true,
  install: true,
  install_dir: 'lib/systemd/system',
)
