# The manual is made from what the program says under --help, so the two cannot differ.
have_manual = get_option('manual').require(not meson.is_cross_build(),
  error_message: 'the man pages are made by running the program, which a cross build cannot do',
).allowed()

if have_manual
  custom_target('manual',
    input: symvault,
    depend_files: files('completions.py', 'help_text.py', 'main.py', 'man_pages.py'),
    output: ['man1', 'symvault', '_symvault'],
    command: [find_program('python3'), '-B', '-m', 'scripts.manual.main', '@INPUT@', '@OUTPUT@'],
    env: {'PYTHONPATH': meson.project_source_root()},
    install: true,
    install_dir: [
      get_option('mandir'),
      get_option('datadir') / 'bash-completion/completions',
      get_option('datadir') / 'zsh/vendor-completions',
    ],
  )
endif
