/* Kernel addresses without a name, which need to know where KASLR put the kernel. */
#include "kernel/format/layout.h"
#include "kernel/names/role.h"
#include "log/kernel/kernel.h"

/* Whether the other sources place the kernel where the log says that it was. */
static bool is_same_boot(const struct log_kernel *kernel, const struct log_context *context,
			 const struct log_image *vmlinux)
{
	const struct object_info *core = log_own_core(kernel, context);
	if (!core || !context->has_slide || kernel->sources->force)
		return core;
	if (vmlinux && vmlinux->linked_base)
		return core->base - vmlinux->linked_base == context->slide;
	return core->base < X86_64_LINKED_TEXT || core->base - X86_64_LINKED_TEXT == context->slide;
}

/* A name that the sources lack proves nothing, since it may be that of generated code. */
static struct symv_error *sources_contradict(struct log_sources *sources, const struct log_frame *named, bool *ret)
{
	TRY(lookup_run(&sources->lookup,
		       &(struct lookup_query){ .name = named->symbol, .owner = span_of_string("kernel") }));
	*ret = sources->lookup.matches.count > 0;
	for (size_t i = 0; i < sources->lookup.matches.count; i++) {
		const struct lookup_match *match = &sources->lookup.matches.items[i];
		if (named->address ? match->location.address + named->offset == named->address
				   : match->size == 0 || match->size == named->size)
			*ret = false;
	}
	return NULL;
}

static struct symv_error *image_contradicts(struct log_image *vmlinux, const struct log_context *context,
					    const struct log_frame *named, bool *ret)
{
	auto_array image_functions functions = { 0 };
	TRY(image_index_find(&vmlinux->index, named->symbol, &functions));
	*ret = functions.count > 0;
	for (size_t i = 0; i < functions.count; i++) {
		const struct image_function *function = &functions.items[i];
		if (log_function_fit(function, named, context) &&
		    (!named->address || named->address == function->start.value + named->offset + context->slide))
			*ret = false;
	}
	return NULL;
}

static struct symv_error *address_in_vmlinux(struct log_sources *sources, struct log_image *vmlinux,
					     const struct log_context *context, const struct log_frame *named,
					     const struct symv_location *location, struct log_answer *answer)
{
	elf_vaddr address = { location->address - context->slide };
	bool exact = !(location->flags & SYMV_QUERY_RETURN_ADDRESS);
	const struct elf_section *section = elf_section_at(vmlinux->file.elf, (elf_vaddr){ address.value - !exact });
	if (!section || !(section->flags & SHF_EXECINSTR))
		return NULL;
	if (!context->has_slide && !sources->force) {
		log_warn(sources,
			 "the log does not say where KASLR put the kernel, so raw addresses are left alone; add "
			 "that boot's --kallsyms, or --force if KASLR was off");
		return NULL;
	}
	bool contradicted = false;
	if (named->symbol.size && !sources->force)
		TRY(image_contradicts(vmlinux, context, named, &contradicted));
	if (contradicted) {
		log_warn(sources,
			 "%s and the log's Kernel Offset do not fit the frames that the log names, so raw addresses "
			 "are left alone, unless with --force",
			 vmlinux->file.elf->name);
		return NULL;
	}
	answer->doubt = context->has_slide ? NULL : "if KASLR was off";
	if (answer->may_be_tracepoint)
		TRY(log_note_call(sources, vmlinux, address, answer));
	return log_add_image_place(vmlinux, address, exact, NULL, answer);
}

struct symv_error *log_kernel_address(struct log_kernel *kernel, const struct log_context *context,
				      const struct log_frame *named, const struct symv_location *location,
				      struct log_answer *answer)
{
	struct log_sources *sources = kernel->sources;
	struct log_image *vmlinux = NULL;
	if (location->object || kernel->given || context->release)
		TRY(log_vmlinux(kernel, context, &vmlinux));
	if (vmlinux && vmlinux->has_other_code)
		return NULL;
	answer->source_root = vmlinux ? vmlinux->source_root : NULL;
	bool is_other_boot = !is_same_boot(kernel, context, vmlinux);
	if (!is_other_boot && location->object && named->symbol.size && !sources->force)
		TRY(sources_contradict(sources, named, &is_other_boot));
	if (!is_other_boot) {
		const struct symv_result *result;
		TRY(log_symbolize(sources, location, &result));
		log_answer_add_result(answer, result);
		answer->findings.pc_follows = kernel_role_of(result->symbol) == KERNEL_ROLE_INTERRUPT_ENTRY;
		if (!answer->may_be_tracepoint || !vmlinux || !vmlinux->linked_base || !location->object ||
		    location->object->info != kernel->core)
			return NULL;
		return log_note_call(sources, vmlinux, (elf_vaddr){ vmlinux->linked_base + location->offset }, answer);
	}
	if (location->object)
		log_warn(sources,
			 "the log is from another kernel or boot than the symbols that were given, so they do not "
			 "name its raw addresses");
	return vmlinux ? address_in_vmlinux(sources, vmlinux, context, named, location, answer) : NULL;
}
