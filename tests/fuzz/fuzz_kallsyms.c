/* kallsyms, then /proc/modules, a module's sections and BPF lines. It asks for the table's own addresses. */
#include "harness.h"
#include "kernel/format/contents.h"
#include "kernel/format/kallsyms.h"
#include "kernel/format/modules.h"

void fuzz_one(struct span input)
{
	struct span kallsyms = fuzz_next_part(&input);
	struct span modules = fuzz_next_part(&input);
	uint64_t addresses[FUZZ_ADDRESSES];
	size_t count = 0;
	struct kallsyms_reader reader = { .rest = kallsyms };
	for (struct kallsyms_line line; count < FUZZ_ADDRESSES && kallsyms_next(&reader, &line); count++)
		addresses[count] = line.address + count % 3;
	const struct symv_capture_opts sources = {
		sizeof(sources),
		.kallsyms = fuzz_file(0, kallsyms),
		.modules = modules.size ? fuzz_file(1, modules) : NULL,
	};
	fuzz_resolve(&sources, addresses, count);

	struct span sections = fuzz_next_part(&input);
	for (struct module_section section; module_sections_next(&sections, &section);)
		hash_bytes(section.name);
	struct bpf_lines_reader lines = bpf_lines_read(input);
	for (struct bpf_line row; bpf_lines_next(&lines, &row);)
		hash_bytes(span_of_string(row.file));
}
