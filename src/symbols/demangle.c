#include "symbols/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#include <setjmp.h>

enum {
	/* libiberty declines longer names unless told otherwise, because it keeps its tables on the stack. */
	ALWAYS_SAFE_LENGTH = 1024,
	/* One of those tables has a row for each pair of a template and a reference to a template parameter. */
	TEMPLATE_PAIR_LIMIT = 1 << 15,
};

struct sink {
	struct buffer *out;
	size_t limit;
	jmp_buf past_limit;
};

/* Back references let a short name spell an exponentially long one, and the demanglers cannot be told to stop. */
static void collect(const char *text, size_t size, void *context)
{
	struct sink *sink = context;
	buffer_append(sink->out, span_of(text, size));
	if (sink->out->size > sink->limit || sink->out->failed)
		longjmp(sink->past_limit, 1);
}

static bool fits_the_stack(const char *name)
{
	size_t templates = 0, references = 0;
	for (const char *c = name; *c; c++) {
		templates += c[0] == 'I';
		references += (c[0] == 'R' || c[0] == 'O') && (c[1] == 'T' || c[1] == 'S');
	}
	return templates * references <= TEMPLATE_PAIR_LIMIT;
}

static bool run_demanglers(const char *name, size_t length, struct sink *sink)
{
	size_t start = sink->out->size;
	int options = DMGL_PARAMS | DMGL_ANSI;
	/* A legacy Rust name is also a valid C++ one; it ends in a hash of 17 characters. */
	if ((name[1] == 'R' || strstr(name, "17h")) && rust_demangle_callback(name, options, collect, sink))
		return true;
	sink->out->size = start;
	if (length > ALWAYS_SAFE_LENGTH && fits_the_stack(name))
		options |= DMGL_NO_RECURSE_LIMIT;
	return name[1] == 'Z' && cplus_demangle_v3_callback(name, options, collect, sink);
}

static bool demangle_within_limit(const char *name, size_t length, struct buffer *out)
{
	struct sink sink;
	sink.out = out;
	sink.limit = out->size + DEMANGLE_OUTPUT_LIMIT;
	if (setjmp(sink.past_limit))
		return false;
	return run_demanglers(name, length, &sink);
}

bool demangle(const char *name, struct buffer *out)
{
	if (!looks_mangled(name) || strnlen(name, DEMANGLE_INPUT_LIMIT + 1) > DEMANGLE_INPUT_LIMIT)
		return false;
	const char *suffix = strchrnul(name, '@');
	size_t length = (size_t)(suffix - name), start = out->size;
	auto_free char *bare = *suffix ? strndup(name, length) : NULL;
	if (!demangle_within_limit(bare ?: name, length, out)) {
		out->size = start;
		return false;
	}
	buffer_text(out, suffix);
	return true;
}
