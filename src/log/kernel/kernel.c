#include "log/kernel/kernel.h"

#include "kernel/names/role.h"

static bool holds(const struct image_function *function, const struct log_frame *frame)
{
	return frame->offset < function->reach || (frame->offset == function->reach && !frame->exact);
}

static bool has_address(const struct image_function *function, const struct log_frame *frame,
			const struct log_context *context)
{
	return frame->address == function->start.value + frame->offset + context->slide;
}

/* An address only decides between namesakes: it may be a hash. */
int log_function_fit(const struct image_function *function, const struct log_frame *frame,
		     const struct log_context *context)
{
	if (!holds(function, frame))
		return 0;
	if (frame->size == 0 || frame->size == function->reach)
		return context->has_slide && has_address(function, frame, context) ? 4 : 3;
	return function->last && frame->size > function->reach ? 2 : frame->size == function->size;
}

struct symv_error *log_add_image_place(struct log_image *image, elf_vaddr address, bool exact, const char *logged_name,
				       struct log_answer *answer)
{
	scoped(arena_release) struct arena arena = { 0 };
	struct naming naming;
	TRY(log_image_name(image, (elf_vaddr){ address.value - !exact }, &arena, &naming));
	struct symv_frame *frames = arena_array(&arena, MAX(naming.frame_count, 1), sizeof(*frames));
	if (!frames)
		return error_no_memory();
	if (naming.frame_count)
		memcpy(frames, naming.frames, naming.frame_count * sizeof(*frames));
	size_t count = MAX(naming.frame_count, naming.symbol != NULL);
	if (count && !frames[count - 1].function)
		frames[count - 1].function = naming.symbol ?: logged_name;
	struct symv_result result = {
		.symbol = naming.symbol, .symbol_offset = naming.symbol_offset, .frames = frames, .frame_count = count
	};
	answer->findings.pc_follows |= kernel_role_of(naming.symbol) == KERNEL_ROLE_INTERRUPT_ENTRY;
	if (logged_name)
		log_answer_add_frames(answer, frames, count);
	else
		log_answer_add_result(answer, &result);
	return NULL;
}

struct symv_error *log_note_call(struct log_sources *sources, struct log_image *image, elf_vaddr address,
				 struct log_answer *answer)
{
	uint64_t target;
	TRY(log_call_before(sources, image->file.elf, address, &answer->findings.call, &target));
	if (answer->findings.call != LOG_CALL_FOUND || !answer->may_be_tracepoint)
		return NULL;
	/* The iterator of a tracepoint calls each probe through a pointer. */
	const elf_vaddr places[] = { { address.value - 1 }, { target } };
	for (size_t i = 0; i < (target ? 2 : 1); i++) {
		scoped(arena_release) struct arena arena = { 0 };
		struct naming naming = { 0 };
		TRY(names_lookup(image->names, &places[i], 1, &(struct naming_request){ .threads = 1, .arena = &arena },
				 &naming));
		answer->calls_tracepoint |= kernel_role_of(naming.symbol) == KERNEL_ROLE_TRACEPOINT;
	}
	return NULL;
}

/* Appends the functions that fit the frame best. */
static struct symv_error *find_functions(const struct log_sources *sources, struct log_image *image,
					 const struct log_context *context, const struct log_frame *frame,
					 image_functions *ret)
{
	TRY(image_index_find(&image->index, frame->symbol, ret));
	/* ppc64 ELFv1 prints the code of f as .f */
	if (ret->count == 0 && span_starts_with(frame->symbol, "."))
		TRY(image_index_find(&image->index, span_after(frame->symbol, 1), ret));
	int best = sources->force ? 0 : 1;
	for (size_t i = 0; i < ret->count; i++)
		best = MAX(best, log_function_fit(&ret->items[i], frame, context));
	size_t kept = 0;
	for (size_t i = 0; i < ret->count; i++)
		if (log_function_fit(&ret->items[i], frame, context) == best && holds(&ret->items[i], frame))
			ret->items[kept++] = ret->items[i];
	ret->count = kept;
	return NULL;
}

/* Adds places only if the answer has none yet. */
static struct symv_error *answer_from_image(struct log_sources *sources, struct log_image *image,
					    const struct log_context *context, const struct log_frame *frame,
					    const char *name, struct log_answer *answer)
{
	auto_array image_functions functions = { 0 };
	TRY(find_functions(sources, image, context, frame, &functions));
	answer->findings.is_known |= functions.count > 0;
	if (functions.count == 1 && frame->offset && !frame->exact)
		TRY(log_note_call(sources, image, (elf_vaddr){ functions.items[0].start.value + frame->offset },
				  answer));
	bool is_missing = functions.count == 0 && frame->kind == LOG_FRAME_KERNEL;
	if (is_missing && answer->count == 0)
		log_warn(sources,
			 "%s has no function of the name and size of some frames, which are left alone; "
			 "the log may be from another build",
			 image->file.elf->name);
	if (!(log_module_of(frame).size ? frame->build_id.size != 0 : context->build_id != NULL)) {
		answer->findings.file = image->file.elf->name;
		answer->findings.fit = is_missing ? LOG_FIT_MISFIT : log_fit_of_call(answer->findings.call);
	}
	if (answer->count)
		return NULL;
	for (size_t i = 0; i < functions.count; i++)
		TRY(log_add_image_place(image, (elf_vaddr){ functions.items[i].start.value + frame->offset },
					frame->exact || frame->offset == 0, name, answer));
	if (functions.count > answer->count)
		answer->doubt = "or a namesake without lines";
	return NULL;
}

/* Such code is in no file. */
static bool is_generated(struct span symbol)
{
	return span_starts_with(symbol, "bpf_prog_") || span_starts_with(symbol, "bpf_trampoline_");
}

struct symv_error *log_kernel_symbol(struct log_kernel *kernel, const struct log_context *context,
				     const struct log_frame *frame, struct log_answer *answer)
{
	struct log_sources *sources = kernel->sources;
	auto_free char *symbol = strndup((const char *)frame->symbol.data, frame->symbol.size);
	if (!symbol)
		return error_no_memory();
	answer->findings.pc_follows = kernel_role_of(symbol) == KERNEL_ROLE_INTERRUPT_ENTRY;
	bool has_core = log_own_core(kernel, context), is_traced = frame->kind == LOG_FRAME_SYMBOL;
	struct log_image *vmlinux = NULL;
	if (!is_traced || has_core || kernel->given || context->release)
		TRY(log_vmlinux(kernel, context, &vmlinux));
	if (vmlinux && vmlinux->has_other_code)
		return NULL;
	answer->source_root = vmlinux ? vmlinux->source_root : NULL;

	/* Only the other sources know BPF code, processes, and which module a tracer's bare name is in. */
	struct span module = log_module_of(frame);
	if ((has_core && is_generated(frame->symbol)) || (is_traced && (has_core || !kernel->core)))
		TRY(log_answer_by_name(sources, &sources->lookup, frame, module, answer));
	/* A module's file does not tell its build, but it comes with its vmlinux. */
	bool refused = !vmlinux && (kernel->given || (context->build && context->build == kernel->refused_build));
	if (refused)
		return NULL;
	struct log_image *image = module.size ? NULL : vmlinux;
	if (module.size && !answer->findings.is_known && (vmlinux || !is_traced))
		TRY(log_image_of(kernel, context, frame, &image));
	if (image && !image->has_other_code)
		TRY(answer_from_image(sources, image, context, frame, symbol, answer));
	if (is_generated(frame->symbol) && answer->findings.fit == LOG_FIT_MISFIT)
		answer->findings.fit = LOG_FIT_UNKNOWN;
	return is_traced && !answer->findings.is_known ? log_repair_name(kernel, context, frame, image, answer) : NULL;
}
