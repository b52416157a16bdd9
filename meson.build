project('symvault', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64', '-DSYMVAULT_VERSION="@0@"'.format(meson.project_version()),
  '-Wconversion', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2', '-Wvla',
  '-Wno-missing-field-initializers', '-ffunction-sections', '-fdata-sections',
  language: 'c',
)
add_project_link_arguments('-Wl,--gc-sections', language: 'c')

includes = include_directories('include', 'src')
compressors = ['libzstd', 'libdeflate', 'liblzma']
system_dependencies = [
  dependency('threads'),
  cc.find_library('iberty', has_headers: 'libiberty/demangle.h'),
  dependency('libxxhash').partial_dependency(compile_args: true),
]
dependencies = system_dependencies + dependency('dl')
foreach name : compressors
  dependencies += dependency(name)
endforeach

# Loaded on first use. Only headers are needed to build, and for libdebuginfod not even those.
libtraceevent = dependency('libtraceevent', required: get_option('libtraceevent'))
libbpf = dependency('libbpf', required: get_option('libbpf'))
dependencies += [libtraceevent.partial_dependency(compile_args: true), libbpf.partial_dependency(compile_args: true)]
have_libtraceevent = libtraceevent.found()
have_libdebuginfod = get_option('libdebuginfod').allowed()
have_libbpf = libbpf.found()
add_project_arguments(
  '-DHAVE_LIBTRACEEVENT=@0@'.format(have_libtraceevent.to_int()),
  '-DHAVE_LIBDEBUGINFOD=@0@'.format(have_libdebuginfod.to_int()),
  '-DHAVE_LIBBPF=@0@'.format(have_libbpf.to_int()),
  language: 'c',
)

# An archive would pass its libraries on to every program, the static one too.
headers = []
foreach needed : dependencies
  headers += needed.partial_dependency(compile_args: true)
endforeach

sources = []
foreach folder : [
  'base', 'model', 'elf', 'capture', 'perf', 'identity', 'proc', 'kernel', 'bpf', 'timeline', 'stack', 'record',
  'dwarf', 'symbols', 'store', 'input', 'resolve', 'profile', 'output', 'disasm', 'annotate', 'log', 'tools',
]
  subdir('src' / folder)
endforeach

internals = static_library('symvault-internals', sources,
  include_directories: includes,
  dependencies: headers,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
internals_dep = declare_dependency(link_with: internals, include_directories: includes, dependencies: dependencies)

# The linker drops what the public functions do not reach: the recorder, the output formats and the tools.
version_script = meson.current_source_dir() / 'src/symvault.map'
library = shared_library('symvault',
  link_whole: internals,
  include_directories: 'include',
  dependencies: dependencies,
  link_args: '-Wl,--version-script=' + version_script,
  link_depends: version_script,
  version: meson.project_version(),
  install: true,
)
archive = custom_target('libsymvault.a',
  input: internals,
  output: 'libsymvault.a',
  command: [find_program('scripts/link-archive'), '@INPUT@', '@OUTPUT@', cc.cmd_array()],
  install: true,
  install_dir: get_option('libdir'),
)
library_dep = declare_dependency(link_with: library, include_directories: 'include')
archive_dep = declare_dependency(link_with: archive, include_directories: 'include', dependencies: dependencies)
meson.override_dependency('symvault', library_dep, static: false)
meson.override_dependency('symvault', archive_dep, static: true)
install_headers('include/symvault.h', 'include/symvault.bpf.h')
import('pkgconfig').generate(
  name: 'symvault',
  description: 'Name addresses by what they meant when they were recorded',
  libraries: library,
  libraries_private: ['-liberty', '-ldl', '-pthread'],
  requires_private: compressors,
)

# A project that embeds the library gets nothing else.
if meson.is_subproject()
  subdir_done()
endif

subdir('cli')
symvault = executable('symvault', 'cli/programs/symvault.c',
  link_with: commands,
  include_directories: cli_includes,
  dependencies: internals_dep,
  install: true,
)

# The sanitizers' runtimes cannot be linked statically.
if get_option('static-recorder') and get_option('b_sanitize') == 'none'
  static_dependencies = system_dependencies
  foreach name : compressors
    static_dependencies += dependency(name, static: true)
  endforeach
  executable('symvault-record', 'cli/programs/symvault_record.c',
    link_with: commands,
    include_directories: cli_includes,
    dependencies: static_dependencies,
    link_args: '-static',
    install: true,
  )
endif

subdir('packaging')
subdir('scripts/manual')
subdir('tests/unit')
subdir('examples')
if get_option('fuzz')
  subdir('tests/fuzz')
endif

summary({
  'Events of a trace.dat (libtraceevent)': have_libtraceevent,
  'Fetching debug files (libdebuginfod)': have_libdebuginfod,
  'Names of C++20 (the headers of LLVM)': have_llvm_demangler,
  'The BPF file table (libbpf, clang)': have_bpf_programs,
  'Man pages and completions (a native build)': have_manual,
}, section: 'Optional parts', bool_yn: true)
