#include "kernel/names/role.h"

#include "base/naming.h"

struct pattern {
	const char *name;
	enum kernel_role role;
	bool is_prefix;
};

static const struct pattern patterns[] = {
	/* x86 since 5.8 */
	{ "asm_sysvec_", KERNEL_ROLE_INTERRUPT_ENTRY, true },
	{ "asm_exc_", KERNEL_ROLE_INTERRUPT_ENTRY, true },
	{ "asm_common_interrupt", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "asm_spurious_interrupt", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "end_repeat_nmi", KERNEL_ROLE_INTERRUPT_ENTRY },
	/* older x86 */
	{ "ret_from_intr", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "apic_timer_interrupt", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "reschedule_interrupt", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "call_function_interrupt", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "call_function_single_interrupt", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "page_fault", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "async_page_fault", KERNEL_ROLE_INTERRUPT_ENTRY },
	/* 32-bit ARM. arm64 is absent: its walk leaves out the stopped instruction, so a caller comes next. */
	{ "__irq_svc", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "__dabt_svc", KERNEL_ROLE_INTERRUPT_ENTRY },

	{ "kretprobe_trampoline", KERNEL_ROLE_RETURN_TRAMPOLINE },
	{ "__kretprobe_trampoline", KERNEL_ROLE_RETURN_TRAMPOLINE },
	{ "arch_rethook_trampoline", KERNEL_ROLE_RETURN_TRAMPOLINE },
	{ "return_to_handler", KERNEL_ROLE_RETURN_TRAMPOLINE },

	{ "load_elf_binary", KERNEL_ROLE_EXEC },
	{ "bprm_execve", KERNEL_ROLE_EXEC },
	{ "do_execveat_common", KERNEL_ROLE_EXEC },
	{ "__do_execve_file", KERNEL_ROLE_EXEC },
	{ "__x64_sys_execve", KERNEL_ROLE_EXEC, true },
	{ "__arm64_sys_execve", KERNEL_ROLE_EXEC, true },
};

enum kernel_role kernel_role_of(const char *symbol)
{
	struct span name = span_of_string(symbol);
	for (const struct pattern *pattern = patterns; pattern < patterns + ARRAY_SIZE(patterns); pattern++)
		if (pattern->is_prefix ? span_starts_with(name, pattern->name)
				       : symbol_is_variant_of(name, span_of_string(pattern->name)))
			return pattern->role;
	return KERNEL_ROLE_NONE;
}
