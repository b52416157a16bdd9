#include "kernel/names/listing.h"

#include <errno.h>
#include <glob.h>

#include "base/io/file.h"
#include "base/io/text.h"
#include "elf/compression.h"
#include "identity/identity.h"
#include "kernel/describe.h"
#include "kernel/format/kallsyms.h"
#include "kernel/format/modules.h"
#include "kernel/live/files.h"
#include "kernel/live/module_reading.h"

void kernel_listing_destroy(struct kernel_listing *table)
{
	if (!table)
		return;
	kernel_layout_release(&table->layout);
	blob_unref(table->kallsyms);
	blob_unref(table->modules);
	kcore_destroy(table->kcore);
	bpf_functions_release(&table->programs);
	arena_release(&table->arena);
	free(table);
}

static struct symv_error *table_create(const char *name, enum symv_evidence evidence, struct kernel_listing **ret)
{
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_no_memory();
	(*ret)->evidence = evidence;
	(*ret)->name = arena_string(&(*ret)->arena, span_of_string(name));
	return (*ret)->name ? NULL : error_no_memory();
}

static struct symv_error *parse(struct kernel_listing *table, struct notices *notices)
{
	struct symv_error *err = kernel_layout_parse(table->kallsyms, blob_bytes(table->modules), &table->layout);
	if (err)
		return error_context(err, "%s", table->name);
	if (table->layout.restricted)
		notice_warn(notices, "%s: %s", table->name, KERNEL_RESTRICTED_ADVICE);
	else if (table->layout.anchor && !table->layout.landmarks.etext)
		notice_warn(notices, "%s ends before _etext, so it was cut, and later code has no names; copy it again",
			    table->name);
	return NULL;
}

static struct symv_error *read_modules(const char *path, enum blob_access access, struct blob **ret)
{
	TRY(blob_open_text(path, access, ret));
	struct span text = blob_bytes(*ret);
	if (text_trim(text).size && !modules_next(&text, &(struct module_line){ 0 }))
		return error_new(
			SYMV_ERROR_INVALID,
			"%s: no line has the form NAME SIZE USES USERS STATE ADDRESS; give a copy of /proc/modules",
			file_display_name(path));
	return NULL;
}

/* A list that places none of the table's modules, though neither is empty. */
static bool is_foreign_list(const struct kernel_listing *table)
{
	const struct kernel_layout *layout = &table->layout;
	for (size_t i = 0; i < layout->modules.count; i++) {
		if (layout->modules.items[i].total_size && layout->modules.items[i].text_size)
			return false;
	}
	return layout->modules.count && !layout->restricted && text_trim(blob_bytes(table->modules)).size;
}

static void check_modules(const struct kernel_listing *table, const char *path, struct notices *notices)
{
	if (is_foreign_list(table))
		notice_warn(notices,
			    "%s has none of the modules of %s at their addresses; it may be from another boot, so copy "
			    "both again",
			    file_display_name(path), table->name);
}

static struct symv_error *read_files(const char *kallsyms, const char *modules, enum blob_access access,
				     struct notices *notices, struct kernel_listing **ret)
{
	auto_kernel_listing struct kernel_listing *table = NULL;
	TRY(table_create(file_display_name(kallsyms), SYMV_EVIDENCE_GIVEN, &table));
	TRY(blob_open_text(kallsyms, access, &table->kallsyms));
	if (compression_of(blob_bytes(table->kallsyms)) != COMPRESSION_NONE)
		return error_new(SYMV_ERROR_INVALID, "%s: it is compressed; unpack it first", table->name);
	if (modules)
		TRY(read_modules(modules, access, &table->modules));
	TRY(parse(table, notices));
	*ret = take_ptr(table);
	return NULL;
}

struct symv_error *kernel_listing_from_files(const char *kallsyms, const char *modules, enum blob_access access,
					     struct notices *notices, struct kernel_listing **ret)
{
	TRY(read_files(kallsyms, modules, access, notices, ret));
	check_modules(*ret, modules, notices);
	return NULL;
}

static bool exists(const char *path)
{
	return access(path, F_OK) == 0;
}

/* kallsyms has no sizes, but a kcore that we wrote holds each piece of generated code exactly. */
static void take_sizes_from_kcore(struct kernel_listing *table)
{
	struct generated_code *items = table->layout.generated.items;
	for (size_t i = 0, count = table->layout.generated.count; i < count; i++) {
		const struct kcore_segment *segment = kcore_segment_at(table->kcore, items[i].start);
		if (!segment)
			continue;
		uint64_t held = segment->size - (items[i].start - segment->address);
		bool is_alone = segment->address == items[i].start &&
				(i + 1 == count || items[i + 1].start - items[i].start >= held);
		items[i].size = is_alone ? held : MIN(items[i].size, held);
	}
}

struct symv_error *kernel_listing_from_dir(const char *dir, enum blob_access access, struct notices *notices,
					   struct kernel_listing **ret)
{
	scoped(arena_release) struct arena arena = { 0 };
	const char *kallsyms = arena_printf(&arena, "%s/kallsyms", dir);
	const char *modules = arena_printf(&arena, "%s/modules", dir);
	const char *kcore = arena_printf(&arena, "%s/kcore", dir);
	if (!kallsyms || !modules || !kcore)
		return error_no_memory();
	if (!exists(kallsyms) || !exists(kcore))
		return error_remedy(
			error_os(errno, "%s", exists(kallsyms) ? kcore : kallsyms),
			"give a folder that holds kallsyms, modules and kcore, as symvault kcore writes it");

	auto_kernel_listing struct kernel_listing *table = NULL;
	TRY(read_files(kallsyms, exists(modules) ? modules : NULL, access, notices, &table));
	TRY(kcore_open(kcore, &table->kcore));
	if (!table->layout.restricted)
		TRY(kcore_check(table->kcore, &table->layout, kallsyms));
	check_modules(table, modules, notices);
	take_sizes_from_kcore(table);
	table->build_id = table->kcore->identity.build_id;
	table->release = table->kcore->identity.release;
	*ret = take_ptr(table);
	return NULL;
}

static struct symv_error *identify_live_modules(struct kernel_listing *table)
{
	for (size_t i = 0; i < table->layout.modules.count; i++) {
		struct live_build_id *id = arena_alloc(&table->arena, sizeof(*id));
		if (!id)
			return error_no_memory();
		live_module_build_id(table->layout.modules.items[i].name, id);
		table->layout.modules.items[i].build_id = live_build_id_span(id);
	}
	return NULL;
}

/* The list of programs has what kallsyms lacks: exact sizes, lines, and every program that stayed through the read. */
static struct symv_error *use_program_list(struct kernel_listing *table, struct notices *notices)
{
	scoped(bpf_reader_release) struct bpf_reader reader = { 0 };
	bool listed = false;
	TRY(bpf_read_programs(&reader, &table->programs, &listed));
	const char *advice = bpf_hidden_code_advice(&table->programs, listed);
	if (advice)
		notice_warn(notices, "%s", advice);
	if (table->programs.count == 0)
		return NULL;
	struct kernel_layout *layout = &table->layout;
	size_t kept = 0;
	for (size_t i = 0; i < layout->generated.count; i++) {
		struct generated_code code = layout->generated.items[i];
		code.size = 0;
		if (!span_starts_with(span_of_string(code.name), BPF_PROGRAM_PREFIX))
			layout->generated.items[kept++] = code;
	}
	layout->generated.count = kept;
	for (size_t i = 0; i < table->programs.count; i++) {
		const struct bpf_function *function = &table->programs.items[i];
		struct generated_code code = { function->symbol, KALLSYMS_OWNER_BPF, function->start, function->size,
					       function->lines };
		if (!array_append(&layout->generated, code))
			return error_no_memory();
	}
	kernel_layout_place_generated(layout);
	return NULL;
}

static struct symv_error *name_hooked_functions(struct kernel_listing *table)
{
	scoped(bpf_reader_release) struct bpf_reader reader = { 0 };
	for (size_t i = 0; i < table->layout.generated.count; i++) {
		struct generated_code *code = &table->layout.generated.items[i];
		struct bpf_function owner = { 0 }; /* the list of programs keeps the lines alive */
		TRY(bpf_read_trampoline(&reader, code->name, &owner.lines));
		if (owner.lines && !array_append(&table->programs, owner)) {
			blob_unref(owner.lines);
			return error_no_memory();
		}
		code->lines = owner.lines ?: code->lines;
	}
	return NULL;
}

struct symv_error *kernel_listing_from_live(struct notices *notices, struct kernel_listing **ret)
{
	auto_kernel_listing struct kernel_listing *table = NULL;
	TRY(table_create(LIVE_KALLSYMS_PATH, SYMV_EVIDENCE_CAPTURED, &table));
	TRY(live_read_whole_modules(&table->kallsyms, &table->modules));
	TRY(parse(table, notices));
	TRY(identify_live_modules(table));
	if (!table->layout.restricted)
		TRY(use_program_list(table, notices) ?: name_hooked_functions(table));
	struct live_kernel_identity *identity = arena_alloc(&table->arena, sizeof(*identity));
	if (!identity)
		return error_no_memory();
	live_kernel_identify(identity);
	table->build_id = live_build_id_span(&identity->build_id);
	table->release = identity->release;
	*ret = take_ptr(table);
	return NULL;
}

uint64_t kernel_anchor_address(const struct kernel_landmarks *landmarks, const char *anchor)
{
	struct kernel_landmarks copy = *landmarks;
	const uint64_t *address = kernel_landmark(&copy, span_of_string(anchor));
	return address ? *address : 0;
}

struct search {
	const struct recording *recording;
	const struct object_info *kernel;
	enum blob_access access;
	struct notices *notices;
	struct kernel_listing *found;
	struct arena arena;
};

static bool is_same_boot(const struct search *search, const struct kernel_listing *table)
{
	return table && kernel_anchor_address(&table->layout.landmarks, search->kernel->anchor) == search->kernel->base;
}

/* A table of the same boot is best, since it also places the modules. One of another boot still names the core. */
static struct symv_error *consider(struct search *search, struct symv_error *err, struct kernel_listing *candidate,
				   enum symv_evidence evidence)
{
	auto_kernel_listing struct kernel_listing *table = candidate;
	if (err && symv_error_code(err) == SYMV_ERROR_NO_MEMORY)
		return err;
	notice_error(search->notices, err);
	if (!table || table->layout.restricted || (search->found && !is_same_boot(search, table)))
		return NULL;
	table->evidence = evidence;
	kernel_listing_destroy(search->found);
	search->found = take_ptr(table);
	return NULL;
}

static struct symv_error *try_dir(struct search *search, const char *dir, enum symv_evidence evidence)
{
	if (!dir)
		return error_no_memory();
	if (is_same_boot(search, search->found) || !exists(dir))
		return NULL;
	struct kernel_listing *table = NULL;
	struct symv_error *err = kernel_listing_from_dir(dir, search->access, NULL, &table);
	return consider(search, err, table, evidence);
}

static struct symv_error *try_perf_cache(struct search *search)
{
	const char *home = secure_getenv("HOME"), *cache = secure_getenv("PERF_BUILDID_DIR");
	struct span build_id = search->kernel->build_id;
	if (build_id.size == 0 || (!cache && !home))
		return NULL;
	char *id = arena_alloc(&search->arena, 2 * build_id.size + 1);
	cache = cache ?: arena_printf(&search->arena, "%s/.debug", home);
	if (!id || !cache)
		return error_no_memory();
	text_format_hex_bytes(build_id, id);
	const char *copies = arena_printf(&search->arena, "%s/\\[kernel.kcore\\]/%s/*", cache, id);
	const char *kallsyms = arena_printf(&search->arena, "%s/[kernel.kallsyms]/%s/kallsyms", cache, id);
	if (!copies || !kallsyms)
		return error_no_memory();

	scoped(globfree) glob_t dirs = { 0 };
	if (glob(copies, 0, NULL, &dirs) == GLOB_NOSPACE)
		return error_no_memory();
	for (size_t i = dirs.gl_pathc; i-- > 0;)
		TRY(try_dir(search, dirs.gl_pathv[i], SYMV_EVIDENCE_BUILD_ID));
	if (is_same_boot(search, search->found) || !exists(kallsyms))
		return NULL;
	struct kernel_listing *table = NULL;
	struct symv_error *err = kernel_listing_from_files(kallsyms, NULL, search->access, NULL, &table);
	return consider(search, err, table, SYMV_EVIDENCE_BUILD_ID);
}

/* A perf.data has no boot ID. Without a build ID either, the machine, the release and the slide must all be ours. */
static bool may_be_this_boot(const struct search *search)
{
	struct live_kernel_identity ours;
	live_kernel_identify(&ours);
	const struct boot running = { .id = ours.boot_id, .kernel_build_id = live_build_id_span(&ours.build_id) };
	return identity_of_running_kernel(search->recording, search->kernel->build_id, &running) == IDENTITY_SAME;
}

static struct symv_error *try_this_machine(struct search *search)
{
	if (is_same_boot(search, search->found) || !may_be_this_boot(search))
		return NULL;
	struct kernel_listing *table = NULL;
	struct symv_error *err = kernel_listing_from_live(search->notices, &table);
	if (!is_same_boot(search, table))
		kernel_listing_destroy(take_ptr(table));
	return consider(search, err, table,
			search->kernel->build_id.size ? SYMV_EVIDENCE_BUILD_ID : SYMV_EVIDENCE_SNAPSHOT);
}

static struct symv_error *search_everywhere(struct search *search)
{
	if (search->recording->name)
		TRY(try_dir(search, arena_printf(&search->arena, "%s/kcore_dir", search->recording->name),
			    SYMV_EVIDENCE_CAPTURED));
	/* Ours comes before perf's copy, which is from the first recording of the boot and lacks later modules. */
	TRY(try_this_machine(search));
	return try_perf_cache(search);
}

struct symv_error *kernel_listing_find(const struct recording *recording, const struct object_info *kernel,
				       enum blob_access access, struct notices *notices, struct kernel_listing **ret)
{
	struct search search = { .recording = recording, .kernel = kernel, .access = access, .notices = notices };
	struct symv_error *err = search_everywhere(&search);
	arena_release(&search.arena);
	if (err)
		kernel_listing_destroy(search.found);
	else
		*ret = search.found;
	return err;
}

struct symv_error *kernel_listing_find_perf_copy(const struct recording *recording, const struct object_info *kernel,
						 enum blob_access access, struct kernel_listing **ret)
{
	struct search search = { .recording = recording, .kernel = kernel, .access = access };
	struct symv_error *err = try_perf_cache(&search);
	arena_release(&search.arena);
	if (!err && is_same_boot(&search, search.found) && search.found->layout.landmarks.etext &&
	    (!search.found->build_id.size || build_id_matches(search.found->build_id, kernel->build_id)))
		*ret = take_ptr(search.found);
	kernel_listing_destroy(search.found);
	return err;
}
