#include <sys/auxv.h>

#include "elf/elf.h"

struct symv_error *elf_create_own_vdso(struct elf **ret)
{
	*ret = NULL;
	const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
	if (!header || header->e_ident[EI_CLASS] != ELFCLASS64)
		return NULL;
	auto_blob struct blob *blob = NULL;
	TRY(blob_copy(span_of(header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize), &blob));
	return elf_create_lenient(blob, "[vdso]", ret);
}
