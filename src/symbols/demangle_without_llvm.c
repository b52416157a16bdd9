/* For a build without LLVM's headers. */
#include "symbols/demangle_llvm.h"

const bool have_llvm_demangler = false;

char *demangle_with_llvm(__attribute__((unused)) const char *name, __attribute__((unused)) size_t length,
			 __attribute__((unused)) size_t limit)
{
	return NULL;
}
