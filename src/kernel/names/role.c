#include "kernel/names/role.h"

#include "base/naming.h"

struct pattern {
	const char *name;
	enum kernel_role role;
	bool is_prefix;
};

/* The first match counts. */
static const struct pattern patterns[] = {
	/* x86 since 5.8. A breakpoint is reported after its instruction, as a call is. */
	{ "asm_exc_int3", KERNEL_ROLE_NONE },
	{ "asm_sysvec_", KERNEL_ROLE_INTERRUPT_ENTRY, true },
	{ "asm_exc_", KERNEL_ROLE_INTERRUPT_ENTRY, true },
	{ "asm_common_interrupt", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "asm_spurious_interrupt", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "asm_fred_entrypoint_kernel", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "exc_xen_hypervisor_callback", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "end_repeat_nmi", KERNEL_ROLE_INTERRUPT_ENTRY },
	/* The rest of the way in and out, where only an NMI takes a sample. The saved registers come next there too. */
	{ "irq_entries_start", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "spurious_entries_start", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "error_entry", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "paranoid_entry", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "error_return", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "paranoid_exit", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "restore_regs_and_return_to_kernel", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "early_xen_iret_patch", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "native_iret", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "native_irq_return_iret", KERNEL_ROLE_INTERRUPT_ENTRY },
	/* older x86 */
	{ "ret_from_intr", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "apic_timer_interrupt", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "reschedule_interrupt", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "call_function_interrupt", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "call_function_single_interrupt", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "page_fault", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "async_page_fault", KERNEL_ROLE_INTERRUPT_ENTRY },
	/* arm64, whose entry code makes a frame record of the stopped instruction. The C handlers have longer names. */
	{ "el1h_64_irq", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "el1h_64_fiq", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "el1h_64_sync", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "el1h_64_error", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "ret_to_kernel", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "__sdei_asm_handler", KERNEL_ROLE_INTERRUPT_ENTRY },
	/* arm64 before 5.14 */
	{ "el1_irq", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "el1_sync", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "el1_error", KERNEL_ROLE_INTERRUPT_ENTRY },
	/* 32-bit ARM */
	{ "__irq_svc", KERNEL_ROLE_INTERRUPT_ENTRY },
	{ "__dabt_svc", KERNEL_ROLE_INTERRUPT_ENTRY },

	/* A new thread's stack is made up so that it returns to the start of one of these. */
	{ "ret_from_fork", KERNEL_ROLE_RETURN_TRAMPOLINE },
	{ "ret_from_fork_asm", KERNEL_ROLE_RETURN_TRAMPOLINE },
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

	{ "__SCT__tp_func_", KERNEL_ROLE_TRACEPOINT, true },
	{ "__traceiter_", KERNEL_ROLE_TRACEPOINT, true },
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

bool kernel_is_inlined_tracepoint(const struct symv_frame *frames, size_t count)
{
	if (count < 2 || !frames[0].file)
		return false;
	struct span function = span_of_string(frames[0].function);
	return (span_starts_with(function, "trace_") || span_starts_with(function, "__do_trace_")) &&
	       strstr(frames[0].file, "trace") && span_ends_with(span_of_string(frames[0].file), ".h");
}
