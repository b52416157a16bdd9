#include "symbols/spelling.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "symbols/demangle.h"

enum {
	/* It bounds the work for one comparison, since names can be endless. */
	NAME_LIMIT = 4096
};

static bool starts_suffix(char c)
{
	return c == '.' || c == '@';
}

/* C1 and C2 are two entries to one constructor, and gcc describes both as C4. So with D for destructors. */
static bool is_constructor_kind(const char *name, size_t index)
{
	return index && isdigit((unsigned char)name[index]) && strchr("CDI", name[index - 1]);
}

static bool same_but_for_suffix(const char *a, const char *b)
{
	bool kind_may_differ = looks_mangled(a);
	for (size_t i = 0; i < NAME_LIMIT; i++) {
		if (!a[i] || !b[i])
			return a[i] == b[i] || starts_suffix(a[i]) || starts_suffix(b[i]);
		if (a[i] == b[i])
			continue;
		if (!kind_may_differ || !is_constructor_kind(a, i) || !is_constructor_kind(b, i))
			return false;
		kind_may_differ = false;
	}
	return true;
}

static size_t identifier_length(const char *name)
{
	size_t length = 0;
	while (length < NAME_LIMIT && (isalnum((unsigned char)name[length]) || name[length] == '_'))
		length++;
	return length;
}

/* An identifier stands in a mangled name after its length. Operators, closures and the best known classes do not. */
static bool may_be_mangled_as(const char *plain, const char *mangled)
{
	plain += *plain == '~';
	size_t length = identifier_length(plain);
	if (!length || strncmp(plain, "operator", strlen("operator")) == 0 ||
	    (strncmp(mangled, "_ZNS", strlen("_ZNS")) == 0 && mangled[strlen("_ZNS")] != 't'))
		return true;
	char counted[NAME_LIMIT + sizeof("4096")];
	size_t size = (size_t)snprintf(counted, sizeof(counted), "%zu%.*s", length, (int)length, plain);
	size_t mangled_size = strnlen(mangled, NAME_LIMIT);
	return mangled_size == NAME_LIMIT || memmem(mangled, mangled_size, counted, size);
}

bool spells_same_function(const char *described, const char *symbol)
{
	return !looks_mangled(described) && looks_mangled(symbol) ? may_be_mangled_as(described, symbol)
								  : same_but_for_suffix(described, symbol);
}

static bool wraps(const char *outer, const char *inner)
{
	inner += strspn(inner, "_");
	size_t size = 0;
	while (size < NAME_LIMIT && inner[size] && !starts_suffix(inner[size]))
		size++;
	return *outer == '_' && size && memmem(outer, strnlen(outer, NAME_LIMIT), inner, size);
}

bool is_internal_alias(const char *a, const char *b)
{
	return !looks_mangled(a) && !looks_mangled(b) && (wraps(a, b) || wraps(b, a));
}
