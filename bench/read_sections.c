/*
 * The floor under a first lookup: maps a 64-bit ELF file, and on one thread reads or inflates the sections that lookups
 * use. It trusts its input.
 */
#include <elf.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	CACHE_LINE_SIZE = 64
};

static bool is_needed(const char *name)
{
	static const char *const names[] = { ".debug_info",     ".debug_abbrev",  ".debug_line",
					     ".debug_str",      ".debug_ranges",  ".debug_rnglists",
					     ".debug_line_str", ".debug_aranges", ".symtab" };
	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return false;
}

static bool inflate_section(const uint8_t *bytes, size_t size)
{
	Elf64_Chdr header;
	memcpy(&header, bytes, sizeof(header));
	void *out = mmap(NULL, header.ch_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	if (out == MAP_FAILED || !inflater)
		return false;
	madvise(out, header.ch_size, MADV_HUGEPAGE);
	enum libdeflate_result result = libdeflate_zlib_decompress(inflater, bytes + sizeof(header),
								   size - sizeof(header), out, header.ch_size, NULL);
	libdeflate_free_decompressor(inflater);
	return result == LIBDEFLATE_SUCCESS;
}

static void read_section(const volatile uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i += CACHE_LINE_SIZE)
		(void)bytes[i];
}

int main(int argc, char **argv)
{
	int fd = argc == 2 ? open(argv[1], O_RDONLY) : -1;
	const uint8_t *file = mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), PROT_READ, MAP_PRIVATE, fd, 0);
	if (file == MAP_FAILED) {
		perror("read_sections FILE");
		return 1;
	}
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)file;
	const Elf64_Shdr *sections = (const Elf64_Shdr *)(file + header->e_shoff);
	const char *names = (const char *)file + sections[header->e_shstrndx].sh_offset;
	for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
		if (!is_needed(names + section->sh_name))
			continue;
		if (!(section->sh_flags & SHF_COMPRESSED))
			read_section(file + section->sh_offset, section->sh_size);
		else if (!inflate_section(file + section->sh_offset, section->sh_size))
			return 1;
	}
	return 0;
}
