/* /proc/modules, and a module's section addresses. */
#pragma once

#include "base/io/buffer.h"

struct module_line {
	struct span name;
	uint64_t size;    /* of all its regions, which need not be adjacent: base + size is not a range */
	uint64_t base;    /* of its text; zero if hidden */
	bool live;        /* neither loading nor unloading */
	struct span text; /* the whole line, with its ending */
};

/* Moves the next module out of `rest`, and skips whatever else is there. False at the end. */
bool modules_next(struct span *rest, struct module_line *ret);

/* CONTENT_SECTIONS is text: a line "NAME 0xADDRESS" for each file in /sys/module/MODULE/sections, in any order. */
struct module_section {
	struct span name;
	uint64_t address;
};

void module_sections_append(struct buffer *out, const struct module_section *section);
bool module_sections_next(struct span *rest, struct module_section *ret);

/* Such a section is freed once the module has started, but its address stays listed. */
static inline bool module_section_is_init(struct span name)
{
	return span_starts_with(name, ".init") || span_is(name, ".symtab") || span_is(name, ".strtab");
}
