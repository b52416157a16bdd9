/* kcore_read START END: writes the running kernel's bytes between two hex addresses. For guests only. */
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	unsigned long start = strtoul(argv[1], NULL, 16), size = strtoul(argv[2], NULL, 16) - start;
	int fd = open("/proc/kcore", O_RDONLY);
	Elf64_Ehdr header;
	if (pread(fd, &header, sizeof(header), 0) != sizeof(header))
		return 1;
	for (unsigned int i = 0; i < header.e_phnum; i++) {
		Elf64_Phdr segment;
		if (pread(fd, &segment, sizeof(segment), (off_t)(header.e_phoff + i * sizeof(segment))) !=
		    sizeof(segment))
			return 1;
		if (segment.p_type != PT_LOAD || start - segment.p_vaddr >= segment.p_filesz)
			continue;
		char *bytes = malloc(size);
		off_t offset = (off_t)(segment.p_offset + start - segment.p_vaddr);
		int whole =
			bytes && pread(fd, bytes, size, offset) == (ssize_t)size && fwrite(bytes, size, 1, stdout) == 1;
		free(bytes);
		return !whole;
	}
	return 1;
}
