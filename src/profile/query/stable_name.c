#include "profile/query/stable_name.h"

#include "base/io/text.h"

enum {
	HASH_DIGITS = 16,
	/* A crate's hash is printed without leading zeros. Shorter runs of digits are array lengths and the like. */
	LEAST_CRATE_HASH_DIGITS = 10,
};

static size_t hex_run(struct span text)
{
	size_t size = 0;
	while (size < text.size && hex_digit_values[text.data[size]] < 16)
		size++;
	return size;
}

static bool is_compiler_word(struct span word)
{
	static const char *const words[] = { "isra",       "constprop", "part",        "cold",   "llvm",    "lto_priv",
					     "localalias", "__uniq",    "specialized", "__part", "argelim", "argprom" };
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (span_is(word, words[i]))
			return true;
	}
	return false;
}

/* Only a trailing run such as ".isra.0.cold" goes: in Go's names a dot is an ordinary separator. */
static struct span without_suffixes(struct span name)
{
	struct span kept = name;
	struct span rest = name;
	while (rest.data && rest.size) {
		const uint8_t *dot = memrchr(rest.data, '.', rest.size);
		if (!dot || dot == rest.data)
			break;
		struct span word = span_after(rest, (size_t)(dot - rest.data) + 1);
		rest = span_head(rest, (size_t)(dot - rest.data));
		if (is_compiler_word(word))
			kept = rest;
		else if (hex_run(word) < word.size)
			break;
	}
	return kept;
}

static struct span before(struct span text, const char *marker)
{
	const uint8_t *found = text.size ? memmem(text.data, text.size, marker, strlen(marker)) : NULL;
	return found ? span_head(text, (size_t)(found - text.data)) : text;
}

static struct span without_rust_hash(struct span name)
{
	size_t suffix_size = strlen("::h") + HASH_DIGITS;
	if (name.size <= suffix_size)
		return name;
	struct span suffix = span_after(name, name.size - suffix_size);
	bool hashed = span_starts_with(suffix, "::h") && hex_run(span_after(suffix, strlen("::h"))) == HASH_DIGITS;
	return hashed ? span_head(name, name.size - suffix_size) : name;
}

static struct span without_bpf_tag(struct span name)
{
	struct span rest = span_after(name, strlen("bpf_prog_"));
	bool tagged =
		span_starts_with(name, "bpf_prog_") && hex_run(rest) == HASH_DIGITS && rest.size > HASH_DIGITS + 1;
	return tagged ? span_after(rest, HASH_DIGITS + 1) : name;
}

void format_stable_name(struct buffer *out, struct span name)
{
	name = before(before(name, " [clone ."), " (.");
	name = without_bpf_tag(without_rust_hash(without_suffixes(name)));
	while (name.size) {
		struct span plain = before(name, "[");
		buffer_append(out, plain);
		name = span_after(name, plain.size);
		size_t digits = hex_run(span_after(name, 1));
		bool crate_hash =
			digits >= LEAST_CRATE_HASH_DIGITS && span_starts_with(span_after(name, digits + 1), "]");
		if (!crate_hash)
			buffer_append(out, span_head(name, 1));
		name = span_after(name, crate_hash ? digits + 2 : 1);
	}
}
