#include "kernel/names/sources.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/io/format.h"
#include "identity/identity.h"
#include "kernel/describe.h"
#include "kernel/format/aliases.h"
#include "kernel/format/image.h"
#include "kernel/names/files.h"
#include "kernel/names/witness.h"
#include "resolve/capture.h"

enum {
	MOST_CPUS = 8192, /* the kernel's own limit */
	LARGEST_IMAGE = 64 << 20,
};

#define X86_64_MODULES UINT64_C(0xffffffffc0000000)

struct kernel_sources {
	const struct symv_capture *capture;
	struct notices *notices;
	struct object_info recorded; /* the kernel as the recording places it; zeroed if it does not */
	struct store_file vmlinux;
	const char *release;
	struct kernel_files *files;
	struct arena arena;

	pthread_mutex_t lock; /* guards the rest */
	struct kernel_listing *table;
	bool table_sought;
	struct kernel_witness witness;
	enum symv_reason table_fault; /* why the table cannot name the recorded kernel */
};

void kernel_sources_destroy(struct kernel_sources *sources)
{
	if (!sources)
		return;
	kernel_listing_destroy(sources->table);
	kernel_witness_release(&sources->witness);
	kernel_files_destroy(sources->files);
	store_file_release(&sources->vmlinux);
	arena_release(&sources->arena);
	free(sources);
}
DEFINE_SCOPED(struct kernel_sources, kernel_sources_destroy)

static bool is_forced(const struct kernel_sources *sources)
{
	return sources->capture->opts.flags & SYMV_CAPTURE_FORCE;
}

static struct symv_error *open_named_table(struct kernel_sources *sources)
{
	const struct symv_capture_opts *opts = &sources->capture->opts;
	enum blob_access access = sources->capture->store->access;
	bool live = opts->flags & SYMV_CAPTURE_LIVE_KERNEL;
	if (live + !!opts->kallsyms + !!opts->kcore_dir > 1)
		return error_new(SYMV_ERROR_INVALID,
				 "--kernel, --kallsyms and --kcore-dir each give the kernel's symbols; use only one");
	if (opts->modules && !opts->kallsyms)
		return error_new(SYMV_ERROR_INVALID, "%s: a list of modules has no symbols; also give --kallsyms",
				 opts->modules);
	if (opts->kallsyms)
		return kernel_listing_from_files(opts->kallsyms, opts->modules, access, sources->notices,
						 &sources->table);
	if (opts->kcore_dir)
		return kernel_listing_from_dir(opts->kcore_dir, access, sources->notices, &sources->table);
	return live ? kernel_listing_from_live(sources->notices, &sources->table) : NULL;
}

static void find_recorded_kernel(struct kernel_sources *sources)
{
	const struct timeline *timeline = sources->capture->timeline;
	for (object_id id = 1; id <= timeline_object_count(timeline); id++) {
		const struct object_info *info = &timeline_object(timeline, id)->info;
		if (info->kind == OBJECT_KERNEL && info->base && !info->missed) {
			sources->recorded = *info;
			return;
		}
	}
}

static struct symv_error *find_release(struct kernel_sources *sources)
{
	const struct recording *recording = sources->capture->recording;
	sources->release = recording ? recording->kernel_release : NULL;
	if (!sources->release && sources->table)
		sources->release = sources->table->release;
	struct span banner = sources->vmlinux.elf && !sources->release ? kernel_image_release(sources->vmlinux.elf)
								       : (struct span){ 0 };
	if (banner.size == 0)
		return NULL;
	sources->release = arena_string(&sources->arena, banner);
	return sources->release ? NULL : error_no_memory();
}

/* Older versions of perf end the kernel's map at the first module, or with the address space. */
static bool is_open_ended(const struct object_info *recorded)
{
	uint64_t end = recorded->base + recorded->size;
	bool is_round = end % KERNEL_PAGE_SIZE == 0 || (end + 1) % KERNEL_PAGE_SIZE == 0;
	return recorded->size == 0 || (is_round && (recorded->size >= LARGEST_IMAGE || end >= X86_64_MODULES));
}

/* perf's map ends at _etext or _edata, and a capture's with the whole image. */
static bool has_recorded_size(const struct kernel_layout *layout, const struct object_info *recorded, uint64_t anchor)
{
	const struct kernel_landmarks *marks = &layout->landmarks;
	uint64_t end = anchor + recorded->size;
	return end == marks->etext || end == kernel_page_end(marks->etext - 1) || end == marks->edata ||
	       end == layout->core_base + layout->core_size;
}

static void warn_of_other_build(const struct kernel_sources *sources)
{
	scoped(buffer_release) struct buffer ids = { 0 };
	format_hex_bytes(&ids, sources->table->build_id);
	buffer_text(&ids, ", but the recorded kernel has ");
	format_hex_bytes(&ids, sources->recorded.build_id);
	notice_warn(sources->notices, "%s is of build ID %s; %s", sources->table->name, buffer_string(&ids),
		    is_forced(sources) ? "it is used because of --force" : "it is left unused, unless with --force");
}

/* Without build IDs. `anchor` is the table's address of the symbol that places the recorded kernel. */
static enum symv_reason judge_shape(const struct kernel_sources *sources, uint64_t anchor)
{
	const struct kernel_listing *table = sources->table;
	const struct object_info *recorded = &sources->recorded;
	bool is_cut = !table->layout.landmarks.etext;
	if (is_cut && anchor != recorded->base) {
		notice_warn(sources->notices,
			    "%s is of another boot than the recording, and lacks _etext, which would show whether it "
			    "is of the same kernel; give the whole table",
			    table->name);
		return SYMV_REASON_UNVERIFIED;
	}
	bool can_be_moved =
		(anchor - recorded->base) % KERNEL_PAGE_SIZE == 0 && !(anchor >> 32) == !(recorded->base >> 32);
	if (can_be_moved && (is_cut || has_recorded_size(&table->layout, recorded, anchor)))
		return SYMV_REASON_NONE;
	if (can_be_moved && is_open_ended(recorded)) {
		if (anchor != recorded->base)
			notice_warn(
				sources->notices,
				"%s is of another boot than the recording, and nothing shows that it is of the same "
				"kernel; if it is not, the kernel's names are wrong",
				table->name);
		return SYMV_REASON_NONE;
	}
	if (!is_forced(sources))
		notice_warn(sources->notices,
			    "%s is of another kernel than the recording, since their text differs in size or "
			    "alignment; give the recorded kernel's table, or use --force",
			    table->name);
	return SYMV_REASON_ID_MISMATCH;
}

static enum symv_reason judge_table(const struct kernel_sources *sources)
{
	const struct kernel_listing *table = sources->table;
	const struct object_info *recorded = &sources->recorded;
	if (table->layout.restricted)
		return SYMV_REASON_RESTRICTED;
	uint64_t anchor = kernel_anchor_address(&table->layout.landmarks, recorded->anchor);
	if (anchor == 0) {
		notice_warn(sources->notices,
			    "%s does not list %s, which places the recorded kernel; give the whole table", table->name,
			    recorded->anchor ?: "the symbol");
		return SYMV_REASON_UNVERIFIED;
	}
	if (table->build_id.size == 0 || recorded->build_id.size == 0)
		return judge_shape(sources, anchor);
	if (build_id_matches(table->build_id, recorded->build_id))
		return SYMV_REASON_NONE;
	warn_of_other_build(sources);
	return SYMV_REASON_ID_MISMATCH;
}

/* The core, as the sources place it at run time. */
struct placed_core {
	struct kernel_landmarks landmarks;
	uint64_t slide; /* from the landmarks to run time */
};

static struct symv_error *emit_fixed_aliases(const struct kernel_sources *sources, struct event_sink *sink,
					     const struct placed_core *core)
{
	const struct symv_capture *capture = sources->capture;
	uint32_t cpus = capture->opts.cpus ?: capture->recording ? capture->recording->cpu_count : 0;
	if (capture->opts.cpus > MOST_CPUS)
		return error_new(SYMV_ERROR_LIMIT, "--cpus %u: Linux has at most %d CPUs", capture->opts.cpus,
				 MOST_CPUS);
	for (uint32_t cpu = 0; core->landmarks.entry_trampoline && cpu < MIN(cpus, MOST_CPUS); cpu++)
		TRY(kernel_emit_alias(sink, entry_trampoline_address(cpu), KERNEL_PAGE_SIZE,
				      core->landmarks.entry_trampoline + core->slide));
	return NULL;
}

/* `base` is the run-time address of the symbol `anchor`. */
static struct symv_error *emit_vmlinux_aliases(const struct kernel_sources *sources, struct event_sink *sink,
					       const char *anchor, uint64_t base)
{
	struct placed_core core = { .landmarks = kernel_image_landmarks(sources->vmlinux.elf) };
	uint64_t linked = kernel_anchor_address(&core.landmarks, anchor);
	core.slide = base - linked;
	return linked ? emit_fixed_aliases(sources, sink, &core) : NULL;
}

/* Those that the table and its kcore list, or else the fixed ones. */
static struct symv_error *emit_table_aliases(const struct kernel_sources *sources, struct event_sink *sink,
					     uint64_t slide)
{
	const struct kernel_listing *table = sources->table;
	const struct kernel_layout *layout = &table->layout;
	if (layout->restricted)
		return NULL;
	size_t listed = layout->trampolines.count;
	for (size_t i = 0; layout->landmarks.entry_trampoline && i < listed; i++)
		TRY(kernel_emit_alias(sink, layout->trampolines.items[i], KERNEL_PAGE_SIZE,
				      layout->landmarks.entry_trampoline + slide));
	struct kcore_segment text = { 0 };
	if (table->kcore)
		TRY(kcore_text(table->kcore, layout, &text));
	for (size_t i = 0; table->kcore && i < table->kcore->segments.count; i++) {
		const struct kcore_segment *segment = &table->kcore->segments.items[i];
		uint64_t target;
		if (kcore_is_alias(segment, &text, &target)) {
			TRY(kernel_emit_alias(sink, segment->address, segment->size, target + slide));
			listed++;
		}
	}
	if (listed)
		return NULL;
	if (layout->landmarks.entry_trampoline || !sources->vmlinux.elf)
		return emit_fixed_aliases(sources, sink, &(struct placed_core){ layout->landmarks, slide });
	return emit_vmlinux_aliases(sources, sink, layout->anchor, layout->core_base + slide);
}

static struct symv_error *add_to_recorded_kernel(struct kernel_sources *sources, struct event_sink *sink)
{
	const struct object_info *recorded = &sources->recorded;
	const struct recording *recording = sources->capture->recording;
	if (sources->capture->opts.kallsyms && recording && recording->format == RECORDING_CAPTURE)
		notice_warn(sources->notices,
			    "%s keeps the kernel's symbols as they were, so %s serves only where it lacks them",
			    recording->name, sources->table->name);
	if (sources->table) {
		sources->table_fault = judge_table(sources);
		uint64_t anchor = kernel_anchor_address(&sources->table->layout.landmarks, recorded->anchor);
		if (!sources->table_fault)
			return emit_table_aliases(sources, sink, recorded->base - anchor);
	}
	return sources->vmlinux.elf ? emit_vmlinux_aliases(sources, sink, recorded->anchor, recorded->base) : NULL;
}

static struct symv_error *place_by_table(struct kernel_sources *sources, struct event_sink *sink)
{
	const struct kernel_listing *table = sources->table;
	const struct object_info *recorded = &sources->recorded;
	uint64_t anchor = kernel_anchor_address(&table->layout.landmarks, recorded->anchor);
	bool differs = anchor && anchor != recorded->base;
	if (differs && !is_forced(sources))
		return error_new(SYMV_ERROR_MISMATCH,
				 "%s is of another boot than %s: %s is at 0x%" PRIx64 " in one and 0x%" PRIx64
				 " in the other; give that boot's table, or use --force",
				 table->name, sources->capture->recording->name, recorded->anchor, anchor,
				 recorded->base);
	bool is_excerpt = !table->layout.anchor && table->layout.core_size;
	if (is_excerpt && !is_forced(sources))
		return error_new(SYMV_ERROR_INVALID,
				 "%s lists neither _text nor _stext, so it is only part of a table, where a function "
				 "would stand in for the missing ones; give the whole table, or use --force",
				 table->name);
	bool forced = differs || is_excerpt;
	struct description to = { .sink = sink, .evidence = forced ? SYMV_EVIDENCE_FORCED : SYMV_EVIDENCE_SNAPSHOT };
	TRY(kernel_describe(&to, &table->layout, table->build_id, forced ? SYMV_EVIDENCE_FORCED : table->evidence));
	return emit_table_aliases(sources, sink, 0);
}

static struct symv_error *place_by_vmlinux(struct kernel_sources *sources, struct event_sink *sink)
{
	const struct recording *recording = sources->capture->recording;
	struct placed_core core = { .landmarks = kernel_image_landmarks(sources->vmlinux.elf) };
	struct kernel_layout layout = { .landmarks = core.landmarks };
	layout.landmarks.end = MAX(layout.landmarks.end, kernel_image_code_end(sources->vmlinux.elf));
	kernel_layout_place_core(&layout);
	if (layout.core_size == 0)
		return error_new(
			SYMV_ERROR_INVALID,
			"%s: it lacks the symbols _text and _stext; give the unstripped vmlinux of the kernel's build "
			"or debug package",
			sources->vmlinux.elf->name);
	bool recorded = recording && recording->format != RECORDING_NONE;
	if (recorded && !is_forced(sources)) {
		notice_warn(
			sources->notices,
			"%s does not say where KASLR put the kernel, so %s is not used; add that boot's --kallsyms, or "
			"--force if KASLR was off",
			recording->name, sources->vmlinux.elf->name);
		return NULL;
	}
	TRY(kernel_describe_core(sink, &layout, sources->vmlinux.elf->build_id,
				 recorded ? SYMV_EVIDENCE_FORCED : SYMV_EVIDENCE_GIVEN, NULL));
	return emit_fixed_aliases(sources, sink, &core);
}

static struct symv_error *place(struct kernel_sources *sources, struct event_sink *sink)
{
	const struct recording *recording = sources->capture->recording;
	bool placed = sources->recorded.base != 0;
	if (placed && ((recording && recording->has_kernel_maps) || !sources->table))
		return add_to_recorded_kernel(sources, sink);
	if (sources->table)
		return place_by_table(sources, sink);
	return sources->vmlinux.elf ? place_by_vmlinux(sources, sink) : NULL;
}

struct symv_error *kernel_sources_create(const struct symv_capture *capture, struct event_sink *sink,
					 struct kernel_sources **ret)
{
	scoped(kernel_sources_destroy_scoped) struct kernel_sources *sources = calloc(1, sizeof(*sources));
	if (!sources)
		return error_no_memory();
	sources->capture = capture;
	sources->notices = &capture->store->notices;
	find_recorded_kernel(sources);
	TRY(open_named_table(sources));
	sources->table_sought = sources->table != NULL;
	if (capture->opts.vmlinux)
		TRY(kernel_open_vmlinux(capture->store, capture->opts.vmlinux, &sources->vmlinux));
	TRY(find_release(sources));
	TRY(kernel_files_create(capture->store, capture->opts.vmlinux, &sources->files));
	TRY(place(sources, sink));
	*ret = take_ptr(sources);
	return NULL;
}

const struct store_file *kernel_sources_vmlinux(const struct kernel_sources *sources)
{
	return &sources->vmlinux;
}

uint16_t kernel_sources_machine(const struct kernel_sources *sources)
{
	static const char symbol[] = " __arm64_sys_";
	if (!sources || sources->vmlinux.elf)
		return sources ? sources->vmlinux.elf->machine : EM_NONE;
	const struct kernel_layout *layout = sources->table ? &sources->table->layout : NULL;
	/* An x86-64 table is told by its addresses, and need not be searched. */
	if (!layout || !layout->core_lines || layout->core_base >= X86_64_LINKED_TEXT)
		return EM_NONE;
	struct span lines = blob_bytes(layout->core_lines);
	return memmem(lines.data, lines.size, symbol, strlen(symbol)) ? EM_AARCH64 : EM_NONE;
}

const char *kernel_sources_release(const struct kernel_sources *sources)
{
	return sources->release;
}

struct kernel_files *kernel_sources_files(struct kernel_sources *sources)
{
	return sources->files;
}

struct symv_error *kernel_object_content(const struct symv_object *object, enum content_kind kind, struct blob **ret)
{
	struct symv_error *err = content_load(&object->contents[kind], kind, ret);
	if (err && symv_error_code(err) == SYMV_ERROR_NO_MEMORY)
		return err;
	notice_error(&object->capture->store->notices, err);
	return NULL;
}

static struct symv_error *seek_table(struct kernel_sources *sources)
{
	if (sources->table_sought || !sources->recorded.base)
		return NULL;
	sources->table_sought = true;
	const struct symv_capture *capture = sources->capture;
	TRY(kernel_listing_find(capture->recording, &sources->recorded, capture->store->access, sources->notices,
				&sources->table));
	if (sources->table)
		sources->table_fault = judge_table(sources);
	return NULL;
}

struct symv_error *kernel_sources_list_later(struct kernel_sources *sources, const struct object_info *code, bool *ret)
{
	hold_lock(&sources->lock);
	return kernel_witness_lists(&sources->witness, sources->capture, sources->table, code, ret);
}

static void lend_core(const struct kernel_listing *table, const struct object_info *kernel, struct kernel_symbols *ret)
{
	const struct kernel_layout *layout = &table->layout;
	ret->base = kernel_anchor_address(&layout->landmarks, kernel->anchor);
	if (ret->base == 0)
		return;
	ret->lines = blob_ref(layout->core_lines);
	ret->sorted = !layout->core_unsorted;
	ret->size = layout->core_base + layout->core_size - ret->base;
	ret->evidence = table->build_id.size && kernel->build_id.size ? SYMV_EVIDENCE_BUILD_ID : table->evidence;
}

/* perf notes the build IDs of the modules that it has samples in. */
static bool has_sampled_modules(const struct symv_capture *capture)
{
	for (size_t i = 1; i < capture->object_count; i++) {
		if (capture->objects[i].info->kind == OBJECT_MODULE && capture->objects[i].info->build_id.size)
			return true;
	}
	return false;
}

/* The running kernel takes ten times as long to list its symbols as perf's copy of them takes to read. */
static struct symv_error *lend_core_from_perf(const struct kernel_sources *sources, const struct object_info *kernel,
					      struct kernel_symbols *ret)
{
	const struct symv_capture *capture = sources->capture;
	struct stat input;
	/* A folder can have a kcore_dir of its own. */
	if (sources->table_sought || !sources->recorded.base || capture->recording->format != RECORDING_PERF_DATA ||
	    has_sampled_modules(capture) || (stat(capture->opts.path, &input) == 0 && S_ISDIR(input.st_mode)))
		return NULL;
	auto_kernel_listing struct kernel_listing *copy = NULL;
	TRY(kernel_listing_find_perf_copy(capture->recording, &sources->recorded, capture->store->access, &copy));
	if (copy && has_recorded_size(&copy->layout, &sources->recorded, sources->recorded.base))
		lend_core(copy, kernel, ret);
	return NULL;
}

static void lend_module(const struct kernel_listing *table, const struct object_info *wanted,
			struct kernel_symbols *ret)
{
	const struct kernel_module *module = kernel_layout_module(&table->layout, span_of_string(wanted->name));
	if (!module || module->base != wanted->base)
		return;
	if (identity_of_build_ids(module->build_id, wanted->build_id) == IDENTITY_DIFFERENT) {
		ret->reason = SYMV_REASON_ID_MISMATCH;
		return;
	}
	ret->lines = blob_ref(module->lines);
	ret->base = module->base;
	ret->size = module->text_size;
	ret->evidence = SYMV_EVIDENCE_SNAPSHOT;
}

struct symv_error *kernel_sources_symbols(struct kernel_sources *sources, const struct symv_object *object,
					  struct kernel_symbols *ret)
{
	const struct object_info *info = object->info;
	if (content_present(&object->contents[CONTENT_SYMBOLS])) {
		*ret = (struct kernel_symbols){ NULL, info->base, info->size, SYMV_EVIDENCE_CAPTURED,
						SYMV_REASON_CORRUPT };
		TRY(kernel_object_content(object, CONTENT_SYMBOLS, &ret->lines));
		hold_lock(&sources->lock);
		const struct kernel_layout *layout = sources->table ? &sources->table->layout : NULL;
		ret->sorted = layout && ret->lines == layout->core_lines && !layout->core_unsorted;
		return NULL;
	}
	hold_lock(&sources->lock);
	*ret = (struct kernel_symbols){ .reason = SYMV_REASON_NO_OBJECT };
	if (info->kind == OBJECT_KERNEL)
		TRY(lend_core_from_perf(sources, info, ret));
	if (ret->lines)
		return NULL;
	TRY(seek_table(sources));
	*ret = (struct kernel_symbols){ .reason = sources->table_fault ?: SYMV_REASON_NO_OBJECT };
	bool forced = sources->table_fault == SYMV_REASON_ID_MISMATCH && is_forced(sources);
	if (!sources->table || (sources->table_fault && !forced))
		return NULL;
	(info->kind == OBJECT_KERNEL ? lend_core : lend_module)(sources->table, info, ret);
	if (forced)
		ret->evidence = SYMV_EVIDENCE_FORCED;
	return NULL;
}

struct symv_error *kernel_sources_read_code(struct kernel_sources *sources, const struct symv_object *object,
					    object_offset offset, void *ret, size_t size, bool *ret_is_read)
{
	const struct object_info *info = object->info;
	*ret_is_read = false;
	hold_lock(&sources->lock);
	if (!content_present(&object->contents[CONTENT_SYMBOLS]))
		TRY(seek_table(sources));
	if (!sources->table || !sources->table->kcore || sources->table_fault)
		return NULL;
	struct kernel_symbols lent = { 0 };
	bool is_listed = false;
	if (info->kind == OBJECT_KERNEL || info->kind == OBJECT_MODULE)
		(info->kind == OBJECT_KERNEL ? lend_core : lend_module)(sources->table, info, &lent);
	else if (span_starts_with(span_of_string(info->name), "bpf_prog_"))
		is_listed = kernel_listing_has_code(sources->table, info);
	is_listed |= lent.lines && lent.base == info->base;
	blob_unref(lent.lines);
	auto_error struct symv_error *err =
		is_listed ? kcore_read(sources->table->kcore, info->base + offset.value, ret, size) : NULL;
	*ret_is_read = is_listed && !err;
	return NULL;
}
