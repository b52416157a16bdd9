#include "log/kernel/images.h"

#include "kernel/format/image.h"
#include "kernel/names/files.h"
#include "kernel/names/listing.h"
#include "kernel/names/sources.h"
#include "log/dialects/scan.h"

void log_kernel_destroy(struct log_kernel *kernel)
{
	if (!kernel)
		return;
	for (size_t i = 0; i < kernel->opened.count; i++) {
		names_destroy(kernel->opened.items[i]->names);
		image_index_release(&kernel->opened.items[i]->index);
		free(kernel->opened.items[i]->patch_sites.ranges.items);
		store_file_release(&kernel->opened.items[i]->file);
	}
	kernel_files_destroy(kernel->files);
	intern_release(&kernel->wanted);
	free(kernel->modules.lives.items);
	free(kernel->found.items);
	free(kernel->opened.items);
	arena_release(&kernel->arena);
	free(kernel);
}

struct symv_error *log_image_name(struct log_image *image, elf_vaddr address, struct arena *arena, struct naming *ret)
{
	struct naming_request request = { .lines = true, .inlines = true, .threads = 1, .arena = arena };
	*ret = (struct naming){ 0 };
	return names_lookup(image->names, &address, 1, &request, ret);
}

/* Every kernel has start_kernel() in init/main.c, so what comes before that is the top of its tree. */
static struct symv_error *find_source_root(struct log_kernel *kernel, struct log_image *image)
{
	static const char known_file[] = "init/main.c";
	auto_array image_functions functions = { 0 };
	TRY(image_index_find(&image->index, span_of_string("start_kernel"), &functions));
	struct naming naming = { 0 };
	if (functions.count)
		TRY(log_image_name(image, functions.items[0].start, &kernel->arena, &naming));
	struct span file = span_of_string(naming.frame_count ? naming.frames[naming.frame_count - 1].file : NULL);
	if (!span_ends_with(file, known_file))
		return NULL;
	image->source_root = arena_string(&kernel->arena, span_head(file, file.size - strlen(known_file)));
	return image->source_root ? NULL : error_no_memory();
}

/* Takes the file. */
static struct symv_error *open_image(struct log_kernel *kernel, struct store_file *file, struct log_image **ret)
{
	struct log_image *image = arena_array(&kernel->arena, 1, sizeof(*image));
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

static const struct object_info *known_core(const struct symv_capture *capture)
{
	for (size_t i = capture->object_count; i-- > 1;)
		if (capture->objects[i].info->kind == OBJECT_KERNEL)
			return capture->objects[i].info;
	return NULL;
}

struct symv_error *log_kernel_create(struct log_sources *sources, struct log_kernel **ret)
{
	struct log_kernel *kernel = *ret = calloc(1, sizeof(*kernel));
	if (!kernel)
		return error_no_memory();
	kernel->sources = sources;
	kernel->core = known_core(sources->capture);
	TRY(log_modules_list(sources->capture, &kernel->modules));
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

const struct object_info *log_own_core(const struct log_kernel *kernel, const struct log_context *context)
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
	const struct elf *chosen;
	bool has_rival;
};

static bool contradicts(struct span a, struct span b)
{
	return a.size && b.size && !span_equal(a, b);
}

/* A day of the month is padded with a space, which pasting can lose. */
static bool has_same_words(struct span a, struct span b)
{
	while (a.size || b.size)
		if (!span_equal(text_next_word(&a), text_next_word(&b)))
			return false;
	return true;
}

static bool has_build(const struct acceptance *wanted, const struct elf *candidate)
{
	struct log_build logged = log_build_in(span_of_string(wanted->build));
	struct log_build own = log_build_in(kernel_image_banner(candidate));
	struct span theirs = logged.package, ours = own.package;
	if (!contradicts(theirs, ours))
		theirs = logged.number, ours = own.number;
	if (!contradicts(theirs, ours) && !has_same_words(logged.date, own.date))
		theirs = logged.date, ours = own.date;
	if (!contradicts(theirs, ours))
		return true;
	/* Packages link one vmlinux into several places. */
	if (!wanted->refused)
		log_warn(wanted->kernel->sources,
			 "the log is from build %.*s of its kernel, but %s is of build %.*s; %s", SPAN_ARGS(theirs),
			 candidate->name, SPAN_ARGS(ours), log_mismatch_outcome(wanted->kernel->sources));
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
			 SPAN_ARGS(release), log_mismatch_outcome(sources));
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

/* Accepts nothing, so that it sees every candidate. */
static struct symv_error *note_rival(void *context, const struct elf *candidate, bool *ret)
{
	struct acceptance *wanted = context;
	*ret = false;
	if (!elf_has_dwarf(candidate) ||
	    contradicts(kernel_image_release(candidate), span_of_string(wanted->release)) ||
	    !contradicts(candidate->build_id, wanted->chosen->build_id))
		return NULL;
	wanted->has_rival = true;
	log_warn(wanted->kernel->sources,
		 "%s and %s are two builds of one module, and the log does not say which ran; "
		 "give the folder of only one, or --with a capture of that time",
		 wanted->chosen->name, candidate->name);
	return NULL;
}

/* Whether no other build answers to the name by which a module's file was found. */
static struct symv_error *is_only_build(struct log_kernel *kernel, struct kernel_file_search search,
					const struct elf *chosen, bool *ret)
{
	struct acceptance acceptance = { .kernel = kernel, .release = search.release, .chosen = chosen };
	search.accept = note_rival;
	search.context = &acceptance;
	auto_found_file struct found_file none = { 0 };
	TRY(kernel_files_find(kernel->files, &search, &none));
	*ret = !acceptance.has_rival;
	return NULL;
}

static struct symv_error *search_for_image(struct log_kernel *kernel, const struct kernel_file_search *search,
					   struct log_image **ret)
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
	else if (found.file.elf && search->module && !search->force)
		TRY(is_only_build(kernel, *search, found.file.elf, &usable));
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
				    struct span logged_id, object_id loaded, struct log_image **ret)
{
	scoped(buffer_release) struct buffer key = { 0 };
	buffer_printf(&key, "%.*s%c%.*s %u %s %s", SPAN_ARGS(module), '\0', SPAN_ARGS(logged_id), loaded,
		      context->release ?: "", context->build ?: "");
	TRY(buffer_check(&key));
	uint32_t number = intern(&kernel->wanted, buffer_span(&key));
	if (number == INTERN_NONE ||
	    (number == kernel->found.count && !array_reserve(&kernel->found, (size_t)number + 1)))
		return error_no_memory();
	if (number == kernel->found.count) {
		const struct object_info *core = log_own_core(kernel, context);
		const struct object_info *known = !module.size ? core
						  : loaded     ? kernel->sources->capture->objects[loaded].info
							       : NULL;
		const char *own_release = core ? kernel_sources_release(kernel->sources->capture->kernel) : NULL;
		struct log_build_id id = log_build_id_parse(logged_id);
		struct acceptance acceptance = { .kernel = kernel, .release = context->release ?: own_release ?: kernel->given_release, .build = context->build };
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

struct symv_error *log_vmlinux(struct log_kernel *kernel, const struct log_context *context, struct log_image **ret)
{
	return image_for(kernel, context, (struct span){ 0 }, span_of_string(context->build_id), OBJECT_NONE, ret);
}

/* Such a module is rebuilt with its kernel, whose release and number the log gives. A separate debug file is a
 * package's. */
static bool is_in_tree(const struct elf *module)
{
	return module->debug_only ||
	       contains(elf_section_raw(module, elf_section_named(module, ".modinfo")), "intree=Y");
}

struct symv_error *log_image_of(struct log_kernel *kernel, const struct log_context *context,
				const struct log_frame *frame, struct log_image **ret)
{
	struct span name = log_module_of(frame);
	if (name.size == 0)
		return log_vmlinux(kernel, context, ret);
	struct log_module module = { LOG_MODULE_ABSENT };
	if (log_own_core(kernel, context) && !frame->build_id.size)
		module = log_module_at(&kernel->modules, name, frame->time_ns);
	*ret = NULL;
	if (module.state != LOG_MODULE_AMBIGUOUS)
		TRY(image_for(kernel, context, name, frame->build_id, module.object, ret));
	bool is_unwatched = module.state == LOG_MODULE_UNWATCHED && *ret && !kernel->sources->force &&
			    !is_in_tree((*ret)->file.elf);
	if (module.state != LOG_MODULE_AMBIGUOUS && !is_unwatched)
		return NULL;
	*ret = NULL;
	log_warn(kernel->sources,
		 "the capture does not show which build of the module %.*s ran at the time of some lines, so "
		 "they are left alone; it must cover them, and they need the kernel's own time stamps, as dmesg prints "
		 "them",
		 SPAN_ARGS(name));
	return NULL;
}
