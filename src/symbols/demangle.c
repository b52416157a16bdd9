#include "symbols/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#include <setjmp.h>

#include "base/io/text.h"
#include "symbols/demangle_llvm.h"

enum {
	/* It declines longer names, because it keeps its tables on the stack. */
	LIBIBERTY_LENGTH_LIMIT = 1024,
	/* The parts of a C++ name, with each back reference spelled out. */
	COMPONENT_LIMIT = 2 * DEMANGLE_OUTPUT_LIMIT,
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

struct part_count {
	struct span parts; /* the block that holds them */
	size_t count;
};

static bool has_children(const struct part_count *part_count, const struct demangle_component *part)
{
	switch (part->type) {
	case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
	case DEMANGLE_COMPONENT_FUNCTION_PARAM:
	case DEMANGLE_COMPONENT_CTOR:
	case DEMANGLE_COMPONENT_DTOR:
	case DEMANGLE_COMPONENT_EXTENDED_OPERATOR:
	case DEMANGLE_COMPONENT_FIXED_TYPE:
	case DEMANGLE_COMPONENT_CHARACTER:
	case DEMANGLE_COMPONENT_NUMBER:
	case DEMANGLE_COMPONENT_UNNAMED_TYPE:
		return false;
	default:
		/* The other leaves, to which versions of libiberty add, start with a pointer to text or a table. */
		return !part->u.s_binary.left ||
		       (uintptr_t)part->u.s_binary.left - (uintptr_t)part_count->parts.data < part_count->parts.size;
	}
}

static void count_parts(struct part_count *part_count, const struct demangle_component *part)
{
	while (part && ++part_count->count <= COMPONENT_LIMIT && has_children(part_count, part)) {
		if (part->type == DEMANGLE_COMPONENT_LAMBDA || part->type == DEMANGLE_COMPONENT_DEFAULT_ARG) {
			part = part->u.s_unary_num.sub;
		} else {
			count_parts(part_count, part->u.s_binary.left);
			part = part->u.s_binary.right;
		}
	}
}

/* Before it prints a pack expansion, libiberty searches all of it, which the limit on output cannot stop. */
static bool packs_are_small(const char *name, size_t length, int options)
{
	if (!strstr(name, "Dp") && !strstr(name, "sp") && !strstr(name, "sZ"))
		return true;
	auto_free void *block = NULL;
	const struct demangle_component *root = cplus_demangle_v3_components(name, options, &block);
	struct part_count part_count = { span_of(block, 2 * length * sizeof(*root)) };
	count_parts(&part_count, root);
	return root && part_count.count <= COMPONENT_LIMIT;
}

static bool run_demanglers(const char *name, size_t length, struct sink *sink)
{
	size_t start = sink->out->size;
	int options = DMGL_PARAMS | DMGL_ANSI;
	/* A legacy Rust name is also a valid C++ one; it ends in a hash of 17 characters. */
	if ((name[1] == 'R' || strstr(name, "17h")) && rust_demangle_callback(name, options, collect, sink))
		return true;
	sink->out->size = start;
	if (name[1] != 'Z')
		return false;
	/* libiberty goes first, so that names are spelled as gdb, perf and addr2line spell them. */
	if (length <= LIBIBERTY_LENGTH_LIMIT && packs_are_small(name, length, options) &&
	    cplus_demangle_v3_callback(name, options, collect, sink))
		return true;
	sink->out->size = start;
	auto_free char *text = demangle_with_llvm(name, length, DEMANGLE_OUTPUT_LIMIT);
	if (text)
		buffer_text(sink->out, text);
	return text != NULL;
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

/*
 * libiberty counts through the lifetimes of a Rust binder, "FG" or "DG" and a number, even where it prints nothing.
 * Those letters also occur in words and hashes. Another letter for the G does no harm there, but breaks a binder.
 */
static bool binders_are_small(const char *name, size_t length)
{
	auto_free char *probe = NULL;
	for (const char *letter = name; name[1] == 'R' && (letter = strchr(letter + 1, 'G'));) {
		bool is_small = !letter[1] || letter[1] == '_' || letter[2] == '_';
		if (is_small || (letter[-1] != 'F' && letter[-1] != 'D'))
			continue;
		if (!probe && !(probe = strdup(name)))
			return false;
		probe[letter - name] = 'W';
	}
	scoped(buffer_release) struct buffer unused = { 0 };
	return !probe || demangle_within_limit(probe, length, &unused);
}

/*
 * Up to OCaml 5.0, "__" follows each module. Later a dot follows the last one, and the function's name may hold "__".
 * "$" and two hex digits stand for a character of an operator.
 */
static bool demangle_ocaml(struct span name, struct buffer *out)
{
	name = span_after(name, strlen("caml"));
	const uint8_t *dot = memchr(name.data, '.', name.size);
	if (!dot && !memmem(name.data, name.size, "__", 2))
		return false;
	for (size_t used; name.size; name = span_after(name, used)) {
		uint8_t character = name.data[0], escaped;
		used = 1;
		if (span_starts_with(name, "__") && (!dot || name.data < dot)) {
			character = '.';
			used = 2;
		} else if (character == '$' && name.size > 2 &&
			   text_parse_hex_bytes(span_of(name.data + 1, 2), &escaped) && escaped > ' ' &&
			   escaped <= '~') {
			character = escaped;
			used = 3;
		}
		buffer_u8(out, character);
	}
	return true;
}

bool demangle(const char *name, struct buffer *out)
{
	if (!looks_mangled(name) || strnlen(name, DEMANGLE_INPUT_LIMIT + 1) > DEMANGLE_INPUT_LIMIT)
		return false;
	const char *suffix = strchrnul(name, '@');
	size_t length = (size_t)(suffix - name), start = out->size;
	auto_free char *bare = *suffix ? strndup(name, length) : NULL;
	bool done = looks_like_ocaml(name) ? demangle_ocaml(span_of(name, length), out)
					   : binders_are_small(bare ?: name, length) &&
						     demangle_within_limit(bare ?: name, length, out);
	if (!done) {
		out->size = start;
		return false;
	}
	buffer_text(out, suffix);
	return true;
}

struct symv_error *symv_demangle(const char *name, char **ret)
{
	scoped(buffer_release) struct buffer text = { 0 };
	if (!demangle(name, &text))
		buffer_text(&text, name);
	buffer_u8(&text, 0);
	TRY(buffer_check(&text));
	char *copy = strdup((const char *)text.data);
	if (!copy)
		return error_no_memory();
	*ret = copy;
	return NULL;
}
