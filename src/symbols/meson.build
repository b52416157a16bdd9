sources += files(
  'agreement.c',
  'demangle.c',
  'flatten.c',
  'function_bounds.c',
  'go_names.c',
  'names.c',
  'plt.c',
  'plt_stubs.c',
  'spelling.c',
  'symbol_table.c',
  'twins.c',
)

# The C compiler's driver builds this one C++ file, so that Meson goes on linking as for C. Releases before 21 lack the
# hooks that limit the demangler's work.
llvm_config = find_program('llvm-config-22', 'llvm-config-23', 'llvm-config-21', 'llvm-config',
  version: '>= 21', native: true, required: false)
cxx = [cc.cmd_array(), '-xc++', '-std=c++17']
if llvm_config.found()
  cxx += ['-isystem', run_command(llvm_config, '--includedir', check: true).stdout().strip()]
endif
# Debian's llvm-config comes without the headers.
have_llvm_demangler = get_option('llvm-demangler').require(
  llvm_config.found() and
  run_command(cxx, '-M', '-include', 'llvm/Demangle/ItaniumDemangle.h', '/dev/null', check: false).returncode() == 0,
  error_message: 'it needs g++ and the headers of LLVM 21 or later; -Dllvm-demangler=disabled builds without it',
).allowed()
if have_llvm_demangler
  sanitizers = get_option('b_sanitize') == 'none' ? [] : ['-fsanitize=' + get_option('b_sanitize')]
  # These two checks need the C++ library.
  sanitizers += cc.get_supported_arguments('-fno-sanitize=vptr', '-fno-sanitize=function')
  sources += custom_target('demangle_llvm.o',
    input: 'demangle_llvm.cc',
    output: 'demangle_llvm.o',
    depend_files: 'demangle_llvm.h',
    command: [
      cxx, get_option('c_args'), sanitizers, '-O2', '-fPIC', '-DNDEBUG', '-DLLVM_BUILD_STATIC', '-U_GLIBCXX_ASSERTIONS',
      '-fno-exceptions', '-fno-rtti', '-fvisibility=hidden', '-ffunction-sections', '-fdata-sections',
      '-I', meson.current_source_dir() / '..',
      '-c', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
else
  sources += files('demangle_without_llvm.c')
endif

subdir('index')
subdir('jit')
