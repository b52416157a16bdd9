#include "input/machine.h"

#include <elf.h>

#include "base/scope.h"

/* A longer prefix stands before a shorter one that it starts with. */
static const struct {
	const char *prefix;
	uint16_t machine;
} machines[] = {
	{ "x86_64", EM_X86_64 },   { "i686", EM_386 },      { "i586", EM_386 },  { "i386", EM_386 },
	{ "aarch64", EM_AARCH64 }, { "arm64", EM_AARCH64 }, { "arm", EM_ARM },   { "ppc64", EM_PPC64 },
	{ "ppc", EM_PPC },         { "riscv", EM_RISCV },   { "s390", EM_S390 }, { "mips", EM_MIPS },
};

uint16_t machine_from_uname(struct span name)
{
	for (size_t i = 0; i < ARRAY_SIZE(machines); i++) {
		if (span_starts_with(name, machines[i].prefix))
			return machines[i].machine;
	}
	return EM_NONE;
}

const char *machine_name(uint16_t elf_machine)
{
	for (size_t i = 0; i < ARRAY_SIZE(machines); i++) {
		if (machines[i].machine == elf_machine)
			return machines[i].prefix;
	}
	return NULL;
}
