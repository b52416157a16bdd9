#include "log/user/function_names.h"

#include "log/dialects/scan.h"
#include "symbols/demangle.h"

enum {
	RUST_HASH_SIZE = 17
};

static bool is_identifier_byte(uint8_t byte)
{
	return (is_symbol_byte(byte) && byte != '.') || byte >= 0x80;
}

static bool is_rust_hash(struct span word)
{
	return word.size == RUST_HASH_SIZE && take_text(&word, "h") && take_while(&word, is_hex_digit).size &&
	       !word.size;
}

/* "push" in "void app::Queue<int>::push(int) [clone .cold]", on which all tools agree. Empty for an operator. */
static struct span last_identifier(struct span name)
{
	struct span last = { 0 };
	for (size_t depth = 0; name.size;) {
		struct span word = take_while(&name, is_identifier_byte);
		if (span_is(word, "operator"))
			return (struct span){ 0 };
		if (word.size && depth == 0 && !is_rust_hash(word))
			last = word;
		if (name.size == 0 || take_text(&name, "(anonymous namespace)"))
			continue;
		uint8_t byte = name.data[0];
		if (depth == 0 && last.size && (byte == '(' || byte == '.' || byte == '@'))
			break;
		if (byte == '(' || byte == '<' || byte == '[' || byte == '{')
			depth++;
		else if (depth && (byte == ')' || byte == '>' || byte == ']' || byte == '}'))
			depth--;
		name = span_after(name, 1);
	}
	return last;
}

/* Sanitizers and C libraries have inner names for a function, and some tools show the outer one. */
static struct span without_prefixes(struct span name)
{
	while (take_text(&name, "_") || take_text(&name, "interceptor_") || take_text(&name, "trampoline_") ||
	       take_text(&name, "GI_") || take_text(&name, "libc_")) {
	}
	return name;
}

/* The answer may lie in `scratch`. */
static struct span core_of(const char *name, struct buffer *scratch)
{
	scratch->size = 0;
	bool demangled = name && demangle(name, scratch);
	if (name && !demangled && looks_mangled(name))
		return (struct span){ 0 };
	return without_prefixes(last_identifier(demangled ? buffer_span(scratch) : span_of_string(name)));
}

struct symv_error *log_compare_function(struct span logged, uint64_t offset, const struct symv_result *result,
					enum identity *ret)
{
	scoped(buffer_release) struct buffer text = { 0 }, demangled = { 0 }, scratch = { 0 };
	buffer_append(&text, logged);
	struct span wanted = core_of(buffer_string(&text), &demangled);
	*ret = IDENTITY_UNKNOWN;
	if (wanted.size == 0 || result->frame_count == 0)
		return buffer_check(&text);
	if (span_equal(wanted, core_of(result->symbol, &scratch))) {
		/* Tools differ on whether a return address, or Thumb's low bit, counts. */
		bool same_place = !offset || offset - result->symbol_offset + 1 <= 2;
		*ret = identity_from(true, same_place);
		return NULL;
	}
	bool found = false;
	for (size_t i = 0; i < result->frame_count; i++)
		found = found || span_equal(wanted, core_of(result->frames[i].function, &scratch));
	for (size_t i = 0; i < result->alias_count; i++)
		found = found || span_equal(wanted, core_of(result->aliases[i], &scratch));
	*ret = identity_from(true, found);
	return buffer_check(&scratch);
}
