#include "kernel/format/modules.h"

#include "base/io/format.h"
#include "base/io/text.h"

/* "NAME SIZE USES USERS STATE BASE [TAINTS]", where USES and USERS are dashes if modules cannot be unloaded. */
static bool parse_module(struct span words, bool ended, struct module_line *ret)
{
	ret->name = text_next_word(&words);
	if (!text_parse_decimal(text_next_word(&words), &ret->size))
		return false;
	text_next_word(&words);
	text_next_word(&words);
	ret->live = span_is(text_next_word(&words), "Live");
	struct span base = text_next_word(&words);
	bool whole = ended || base.size == strlen("0x") + 16 || base.size == strlen("0x") + 8;
	return whole && span_starts_with(base, "0x") && text_parse_hex(base, &ret->base);
}

bool modules_next(struct span *rest, struct module_line *ret)
{
	struct span line;
	for (struct span start = *rest; text_next_line(rest, &line); start = *rest) {
		ret->text = span_head(start, start.size - rest->size);
		if (parse_module(line, line.size < start.size, ret))
			return true;
	}
	return false;
}

void module_sections_append(struct buffer *out, const struct module_section *section)
{
	buffer_append(out, section->name);
	buffer_text(out, " 0x");
	format_hex(out, section->address);
	buffer_u8(out, '\n');
}

bool module_sections_next(struct span *rest, struct module_section *ret)
{
	for (struct span line; text_next_line(rest, &line);) {
		ret->name = text_next_word(&line);
		if (text_parse_hex(text_next_word(&line), &ret->address))
			return true;
	}
	return false;
}
