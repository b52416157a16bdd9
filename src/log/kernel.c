#include "log/kernel.h"

#include "kernel/format/image.h"
#include "kernel/format/image_index.h"
#include "kernel/names/files.h"
#include "kernel/names/listing.h"
#include "kernel/names/role.h"
#include "kernel/names/sources.h"

/* A vmlinux or a module's file. */
struct image {
	struct store_file file;
	struct names *names;
	struct image_index index;
	/* Of a vmlinux. */
	const char *source_root;
	uint64_t linked_base; /* of the kernel that the other sources describe; zero if unknown */
};

struct log_kernel {
	struct log_sources *sources;
	struct kernel_files *files;
	struct image *given;
	const char *given_release;
	const char *refused_build;      /* the last of the log's that a vmlinux of the right release was not of */
	const struct object_info *core; /* the kernel that the other sources describe, or NULL */
	struct intern_table wanted;     /* what each image was looked for by */
	ARRAY(struct image *) found;    /* numbered like `wanted`; NULL where there is none */
	ARRAY(struct image *) opened;
	struct arena arena;
};

void log_kernel_destroy(struct log_kernel *kernel)
{
	if (!kernel)
		return;
	for (size_t i = 0; i < kernel->opened.count; i++) {
		names_destroy(kernel->opened.items[i]->names);
		image_index_release(&kernel->opened.items[i]->index);
		store_file_release(&kernel->opened.items[i]->file);
	}
	kernel_files_destroy(kernel->files);
	intern_release(&kernel->wanted);
	free(kernel->found.items);
	free(kernel->opened.items);
	arena_release(&kernel->arena);
	free(kernel);
}

static struct symv_error *name_address(struct image *image, elf_vaddr address, struct arena *arena, struct naming *ret)
{
	struct naming_request request = { .lines = true, .inlines = true, .threads = 1, .arena = arena };
	*ret = (struct naming){ 0 };
	return names_lookup(image->names, &address, 1, &request, ret);
}

/* Every kernel has start_kernel() in init/main.c, so what comes before that is the top of its tree. */
static struct symv_error *find_source_root(struct log_kernel *kernel, struct image *image)
{
	static const char known_file[] = "init/main.c";
	auto_array image_functions functions = { 0 };
	TRY(image_index_find(&image->index, span_of_string("start_kernel"), &functions));
	struct naming naming = { 0 };
	if (functions.count)
		TRY(name_address(image, functions.items[0].start, &kernel->arena, &naming));
	struct span file = span_of_string(naming.frame_count ? naming.frames[naming.frame_count - 1].file : NULL);
	if (!span_ends_with(file, known_file))
		return NULL;
	image->source_root = arena_string(&kernel->arena, span_head(file, file.size - strlen(known_file)));
	return image->source_root ? NULL : error_no_memory();
}

/* Takes the file. */
static struct symv_error *open_image(struct log_kernel *kernel, struct store_file *file, struct image **ret)
{
	struct image *image = arena_array(&kernel->arena, 1, sizeof(*image));
	if (!image || !array_append(&kernel->opened, image))
		return error_no_memory();
	image->file = store_file_take(file);
	image->index.image = image->file.elf;
	TRY(store_open_names(kernel->sources->store->files, NULL, &image->file, &image->names));
	*ret = image;
	if (image->file.elf->type == ET_REL)
		return NULL;
	if (kernel->core) {
		struct kernel_landmarks landmarks = kernel_image_landmarks(image->file.elf);
		image->linked_base = kernel_anchor_address(&landmarks, kernel->core->anchor);
	}
	return find_source_root(kernel, image);
}

static const struct object_info *known_object(const struct log_kernel *kernel, enum object_kind kind, struct span name)
{
	const struct symv_capture *capture = kernel->sources->capture;
	for (size_t i = capture->object_count; i-- > 1;) {
		const struct object_info *info = capture->objects[i].info;
		if (info->kind == kind && (kind == OBJECT_KERNEL || span_is(name, info->name)))
			return info;
	}
	return NULL;
}

struct symv_error *log_kernel_create(struct log_sources *sources, struct log_kernel **ret)
{
	struct log_kernel *kernel = *ret = calloc(1, sizeof(*kernel));
	if (!kernel)
		return error_no_memory();
	kernel->sources = sources;
	kernel->core = known_object(kernel, OBJECT_KERNEL, (struct span){ 0 });
	TRY(kernel_files_create(sources->store, sources->vmlinux, &kernel->files));
	if (!sources->vmlinux)
		return NULL;
	auto_store_file struct store_file file = { 0 };
	TRY(kernel_open_vmlinux(sources->store, sources->vmlinux, &file));
	struct span release = kernel_image_release(file.elf);
	if (release.size && !(kernel->given_release = arena_string(&kernel->arena, release)))
		return error_no_memory();
	return open_image(kernel, &file, &kernel->given);
}

/* The kernel that the other sources describe, unless the log says that it comes from another. */
static const struct object_info *own_core(const struct log_kernel *kernel, const struct log_context *context)
{
	const char *release = kernel_sources_release(kernel->sources->capture->kernel);
	struct log_build_id logged = log_build_id_parse(span_of_string(context->build_id));
	if (!kernel->core || kernel->sources->force)
		return kernel->core;
	if (logged.size && kernel->core->build_id.size)
		return span_equal(span_of(logged.bytes, logged.size), kernel->core->build_id) ? kernel->core : NULL;
	return release && context->release && strcmp(release, context->release) != 0 ? NULL : kernel->core;
}

struct acceptance {
	struct log_kernel *kernel;
	const char *release;
	const char *build;
	bool refused; /* some file, with a warning */
};

static bool contradicts(struct span a, struct span b)
{
	return a.size && b.size && !span_equal(a, b);
}

static const char *fate(const struct log_sources *sources)
{
	return sources->force ? "it is used because of --force" : "frames are left alone, unless with --force";
}

static bool has_build(const struct acceptance *wanted, const struct elf *candidate)
{
	struct log_build logged = log_build_in(span_of_string(wanted->build));
	struct log_build own = log_build_in(kernel_image_banner(candidate));
	bool by_package = contradicts(logged.package, own.package);
	if (!by_package && !contradicts(logged.number, own.number))
		return true;
	struct span theirs = by_package ? logged.package : logged.number, ours = by_package ? own.package : own.number;
	/* Packages link one vmlinux into several places. */
	if (!wanted->refused)
		log_warn(wanted->kernel->sources,
			 "the log is from build %.*s of its kernel, but %s is of build %.*s; %s", SPAN_ARGS(theirs),
			 candidate->name, SPAN_ARGS(ours), fate(wanted->kernel->sources));
	wanted->kernel->refused_build = wanted->build;
	return false;
}

static struct symv_error *has_release(void *context, const struct elf *candidate, bool *ret)
{
	struct acceptance *wanted = context;
	struct log_sources *sources = wanted->kernel->sources;
	struct span release = kernel_image_release(candidate);
	bool differs = contradicts(release, span_of_string(wanted->release));
	if (differs)
		log_warn(sources, "the log is from kernel %s, but %s is of %.*s; %s", wanted->release, candidate->name,
			 SPAN_ARGS(release), fate(sources));
	*ret = (!differs && has_build(wanted, candidate)) || sources->force;
	wanted->refused |= !*ret;
	return NULL;
}

static struct symv_error *check_given(struct log_kernel *kernel, const struct kernel_file_search *search, bool *ret)
{
	const struct elf *vmlinux = kernel->given->file.elf;
	TRY(has_release(search->context, vmlinux, ret));
	if (*ret && search->build_id.size && vmlinux->build_id.size &&
	    !span_equal(search->build_id, vmlinux->build_id)) {
		struct file_search by_id = { .build_id = search->build_id,
					     .path = "the log's kernel",
					     .force = search->force };
		store_warn_mismatch(kernel->sources->store->files, vmlinux, &by_id);
		*ret = search->force;
	}
	return NULL;
}

static struct symv_error *search_for_image(struct log_kernel *kernel, const struct kernel_file_search *search,
					   struct image **ret)
{
	if (!search->module && kernel->given) {
		bool usable;
		TRY(check_given(kernel, search, &usable));
		*ret = usable ? kernel->given : NULL;
		return NULL;
	}
	if (!search->release && !search->build_id.size && !kernel->given && !search->force) {
		log_warn(kernel->sources,
			 "the log does not say which kernel it is from; give --vmlinux, or --kernel for "
			 "the running one");
		return NULL;
	}
	auto_found_file struct found_file found = { 0 };
	TRY(kernel_files_find(kernel->files, search, &found));
	/* The build ID may be that of the other sources, and not the log's. */
	bool usable = true;
	if (found.file.elf && search->build_id.size)
		TRY(has_release(search->context, found.file.elf, &usable));
	if (found.file.elf)
		return usable ? open_image(kernel, &found.file, ret) : NULL;
	const struct acceptance *acceptance = search->context;
	if (found.reason != SYMV_REASON_NO_OBJECT || acceptance->refused)
		return NULL;
	if (search->module)
		log_warn(kernel->sources, "no debug file of the module %s was found; name its folder with --debug-dir",
			 search->module);
	else
		log_warn(kernel->sources,
			 "no vmlinux of %s%s was found; install its debug package, or give --vmlinux or "
			 "--debug-dir",
			 search->release ? "kernel " : "the log's kernel", search->release ?: "");
	return NULL;
}

/* An empty module is the vmlinux. What the log does not say of the file, the other sources may. */
static struct symv_error *image_for(struct log_kernel *kernel, const struct log_context *context, struct span module,
				    struct span logged_id, struct image **ret)
{
	scoped(buffer_release) struct buffer key = { 0 };
	buffer_printf(&key, "%.*s%c%.*s %s %s", SPAN_ARGS(module), '\0', SPAN_ARGS(logged_id), context->release ?: "",
		      context->build ?: "");
	TRY(buffer_check(&key));
	uint32_t number = intern(&kernel->wanted, buffer_span(&key));
	if (number == INTERN_NONE ||
	    (number == kernel->found.count && !array_reserve(&kernel->found, (size_t)number + 1)))
		return error_no_memory();
	if (number == kernel->found.count) {
		const struct object_info *core = own_core(kernel, context);
		const struct object_info *known =
			core && module.size ? known_object(kernel, OBJECT_MODULE, module) : core;
		const char *own_release = core ? kernel_sources_release(kernel->sources->capture->kernel) : NULL;
		struct log_build_id id = log_build_id_parse(logged_id);
		struct acceptance acceptance = { kernel, context->release ?: own_release ?: kernel->given_release, context->build };
		struct kernel_file_search search = {
			.module = module.size ? intern_string(&kernel->wanted, number) : NULL,
			.release = acceptance.release,
			.build_id = id.size || !known ? span_of(id.bytes, id.size) : known->build_id,
			.force = kernel->sources->force,
			.accept = has_release,
			.context = &acceptance,
		};
		kernel->found.items[kernel->found.count++] = NULL;
		TRY(search_for_image(kernel, &search, &kernel->found.items[number]));
	}
	*ret = kernel->found.items[number];
	return NULL;
}

static struct symv_error *vmlinux_for(struct log_kernel *kernel, const struct log_context *context, struct image **ret)
{
	return image_for(kernel, context, (struct span){ 0 }, span_of_string(context->build_id), ret);
}

static bool enters_interrupt(const char *symbol)
{
	return kernel_role_of(symbol) == KERNEL_ROLE_INTERRUPT_ENTRY;
}

static bool holds(const struct image_function *function, const struct log_frame *frame)
{
	return frame->offset < function->reach || (frame->offset == function->reach && !frame->exact);
}

static bool has_address(const struct image_function *function, const struct log_frame *frame,
			const struct log_context *context)
{
	return frame->address == function->start.value + frame->offset + context->slide;
}

/* Higher is better, and zero rules the function out. An address only decides between namesakes: it may be a hash. */
static int fit(const struct image_function *function, const struct log_frame *frame, const struct log_context *context)
{
	if (!holds(function, frame))
		return 0;
	if (frame->size == 0 || frame->size == function->reach)
		return context->has_slide && has_address(function, frame, context) ? 4 : 3;
	return function->last && frame->size > function->reach ? 2 : frame->size == function->size;
}

static struct symv_error *add_place(struct image *image, elf_vaddr address, const char *logged_name,
				    struct log_answer *answer)
{
	scoped(arena_release) struct arena arena = { 0 };
	struct naming naming;
	TRY(name_address(image, address, &arena, &naming));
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
	answer->stops_next |= enters_interrupt(naming.symbol);
	if (logged_name)
		log_answer_add_frames(answer, frames, count);
	else
		log_answer_add_result(answer, &result);
	return NULL;
}

static struct symv_error *answer_from_image(struct log_kernel *kernel, struct image *image,
					    const struct log_context *context, const struct log_frame *frame,
					    struct log_answer *answer)
{
	auto_array image_functions functions = { 0 };
	TRY(image_index_find(&image->index, frame->symbol, &functions));
	/* ppc64 ELFv1 prints the code of f as .f */
	if (functions.count == 0 && span_starts_with(frame->symbol, "."))
		TRY(image_index_find(&image->index, span_after(frame->symbol, 1), &functions));
	int best = 0;
	for (size_t i = 0; i < functions.count; i++)
		best = MAX(best, fit(&functions.items[i], frame, context));
	if (best == 0 && !kernel->sources->force) {
		if (frame->kind == LOG_FRAME_KERNEL)
			log_warn(kernel->sources,
				 "%s has no function of the name and size of some frames, which are left alone; "
				 "the log may be from another build",
				 image->file.elf->name);
		return NULL;
	}
	auto_free char *name = strndup((const char *)frame->symbol.data, frame->symbol.size);
	if (!name)
		return error_no_memory();
	size_t candidates = 0;
	for (size_t i = 0; i < functions.count; i++) {
		const struct image_function *function = &functions.items[i];
		if (fit(function, frame, context) < best || !holds(function, frame))
			continue;
		uint64_t address = function->start.value + frame->offset - (frame->offset && !frame->exact);
		TRY(add_place(image, (elf_vaddr){ address }, name, answer));
		candidates++;
	}
	if (candidates > answer->count)
		answer->doubt = "or a namesake without lines";
	return NULL;
}

/* bcc tags the kernel's own frames [kernel], and bpftrace [kernel.kallsyms]. */
static struct span module_of(const struct log_frame *frame)
{
	bool is_core = span_is(frame->object, "kernel") || span_is(frame->object, "kernel.kallsyms");
	return is_core ? (struct span){ 0 } : frame->object;
}

struct symv_error *log_kernel_symbol(struct log_kernel *kernel, const struct log_context *context,
				     const struct log_frame *frame, struct log_answer *answer)
{
	struct log_sources *sources = kernel->sources;
	auto_free char *symbol = strndup((const char *)frame->symbol.data, frame->symbol.size);
	if (!symbol)
		return error_no_memory();
	answer->stops_next = enters_interrupt(symbol);
	bool has_core = own_core(kernel, context), is_traced = frame->kind == LOG_FRAME_SYMBOL;
	struct image *vmlinux = NULL;
	if (!is_traced || has_core || kernel->given || context->release)
		TRY(vmlinux_for(kernel, context, &vmlinux));
	answer->source_root = vmlinux ? vmlinux->source_root : NULL;

	/* Only the other sources know BPF code, processes, and which module a tracer's bare name is in. */
	bool is_bpf = span_starts_with(frame->symbol, "bpf_prog_") && has_core;
	struct span module = module_of(frame);
	if (is_bpf || (is_traced && (has_core || !kernel->core)))
		TRY(log_answer_by_name(sources, &sources->lookup, frame, module, answer));
	/* A module's file does not tell its build, but it comes with its vmlinux. */
	bool refused = !vmlinux && (kernel->given || (context->build && context->build == kernel->refused_build));
	if (answer->count || refused || (is_traced && !vmlinux))
		return NULL;
	struct image *image = vmlinux;
	if (module.size)
		TRY(image_for(kernel, context, module, frame->build_id, &image));
	return image ? answer_from_image(kernel, image, context, frame, answer) : NULL;
}

/* Whether the other sources place the kernel where the log says that it was. */
static bool is_same_boot(const struct log_kernel *kernel, const struct log_context *context,
			 const struct image *vmlinux)
{
	const struct object_info *core = own_core(kernel, context);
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

static struct symv_error *image_contradicts(struct image *vmlinux, const struct log_context *context,
					    const struct log_frame *named, bool *ret)
{
	auto_array image_functions functions = { 0 };
	TRY(image_index_find(&vmlinux->index, named->symbol, &functions));
	*ret = functions.count > 0;
	for (size_t i = 0; i < functions.count; i++) {
		const struct image_function *function = &functions.items[i];
		if (fit(function, named, context) && (!named->address || has_address(function, named, context)))
			*ret = false;
	}
	return NULL;
}

static struct symv_error *address_in_vmlinux(struct log_sources *sources, struct image *vmlinux,
					     const struct log_context *context, const struct log_frame *named,
					     const struct symv_location *location, struct log_answer *answer)
{
	elf_vaddr address = { location->address - context->slide - !!(location->flags & SYMV_QUERY_RETURN_ADDRESS) };
	const struct elf_section *section = elf_section_at(vmlinux->file.elf, address);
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
	return add_place(vmlinux, address, NULL, answer);
}

struct symv_error *log_kernel_address(struct log_kernel *kernel, const struct log_context *context,
				      const struct log_frame *named, const struct symv_location *location,
				      struct log_answer *answer)
{
	struct log_sources *sources = kernel->sources;
	struct image *vmlinux = NULL;
	if (location->object || kernel->given || context->release)
		TRY(vmlinux_for(kernel, context, &vmlinux));
	answer->source_root = vmlinux ? vmlinux->source_root : NULL;
	bool is_other_boot = !is_same_boot(kernel, context, vmlinux);
	if (!is_other_boot && location->object && named->symbol.size && !sources->force)
		TRY(sources_contradict(sources, named, &is_other_boot));
	if (!is_other_boot) {
		const struct symv_result *result;
		TRY(log_symbolize(sources, location, &result));
		log_answer_add_result(answer, result);
		answer->stops_next = enters_interrupt(result->symbol);
		return NULL;
	}
	if (location->object)
		log_warn(sources,
			 "the log is from another kernel or boot than the symbols that were given, so they do not "
			 "name its raw addresses");
	return vmlinux ? address_in_vmlinux(sources, vmlinux, context, named, location, answer) : NULL;
}
