/* Entry trampolines: before Linux 4.20, each x86-64 CPU enters the kernel through its own alias of one page of text. */
#pragma once

#include "kernel/format/layout.h"
#include "model/event.h"

#define ENTRY_TRAMPOLINE_SYMBOL "_entry_trampoline"

/* kallsyms lists each alias under one of these spellings. */
static inline bool is_entry_trampoline_alias(struct span name)
{
	return span_is(name, "__entry_SYSCALL_64_trampoline") || span_starts_with(name, "entry_trampoline_cpu");
}

/* Where a CPU's alias is, if nothing lists it. KASLR does not move it. */
static inline uint64_t entry_trampoline_address(uint32_t cpu)
{
	return UINT64_C(0xfffffe0000006000) + cpu * UINT64_C(0x2c000);
}

static inline must_check struct symv_error *kernel_emit_alias(struct event_sink *sink, uint64_t start, uint64_t size,
							      uint64_t target)
{
	return event_emit(sink, &(struct event){ .kind = EVENT_KERNEL_ALIAS, .alias = { start, size, target } });
}
