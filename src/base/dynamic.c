#include "base/dynamic.h"

#include <dlfcn.h>
#include <string.h>

struct symv_error *dynamic_load(const char *soname, const char *package, const struct dynamic_symbol *symbols,
				size_t count, void *table)
{
	void *library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
	if (!library)
		return error_new(SYMV_ERROR_UNSUPPORTED, "%s; install the package %s", dlerror(), package);
	for (size_t i = 0; i < count; i++) {
		void *function = dlsym(library, symbols[i].name);
		if (!function)
			return error_new(SYMV_ERROR_UNSUPPORTED, "%s has no %s; upgrade the package %s", soname,
					 symbols[i].name, package);
		memcpy((char *)table + symbols[i].offset, &function, sizeof(function));
	}
	return NULL;
}
