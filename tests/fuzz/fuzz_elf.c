/* Headers, notes, symbols, relocations, compressed sections, PLT stubs, MiniDebugInfo, Go's tables and demangling. */
#include "harness.h"

void fuzz_one(struct span input)
{
	auto_blob struct blob *blob = fuzz_blob(input);
	auto_elf struct elf *elf = NULL;
	if (!succeeded(elf_create_lenient(blob, "input", &elf)))
		return;
	struct digest digest;
	succeeded(elf_code_digest(elf, &digest));
	elf_vaddr found[FUZZ_ADDRESSES];
	uint64_t addresses[FUZZ_ADDRESSES];
	size_t count = fuzz_addresses(elf, found);
	for (size_t i = 0; i < count; i++)
		addresses[i] = found[i].value;
	fuzz_resolve(&(struct symv_capture_opts){ sizeof(struct symv_capture_opts), .elf = fuzz_file(0, input) },
		     addresses, count);
}
