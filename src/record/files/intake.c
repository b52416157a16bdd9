/* Reading one file into a capture: first what a mapping needs, then its digests, then its bytes. */
#include <fcntl.h>

#include "base/time.h"
#include "record/checks/page_hashes.h"
#include "record/files/entry.h"
#include "stack/unwind.h"

/* A small file is read whole at once, so that a slow destination cannot leave time for it to be overwritten. */
#define SMALL_FILE_SIZE ((uint64_t)4 << 20)
#define SMALL_FILES_BUDGET ((size_t)16 << 20)

/* One file on its way: an object's own, its debug file, or a JIT's. */
struct intake {
	struct job job;
	struct file_table *table;
	struct file_entry *entry;
	struct live_file file;
	struct live_mapping mapping;
	int process;
	int root;
	bool has_our_root;
	struct live_image image;
	struct file_copy copy;
	uint64_t ended_ns; /* of a JIT */
};

static struct symv_error *check_unchanged(struct file_copy *copy)
{
	struct intake *intake = container_of(copy, struct intake, copy);
	intake->table->progress_ns = monotonic_ns();
	return live_file_check_unchanged(&intake->file);
}

static struct intake *intake_create(struct file_table *table, struct file_entry *entry, enum content_kind kind,
				    struct live_file *file)
{
	struct intake *intake = malloc(sizeof(*intake));
	if (!intake) {
		first_error_keep(&table->failure, error_no_memory());
		return NULL;
	}
	*intake = (struct intake){
		.table = table,
		.entry = entry,
		.file = *file,
		.process = -1,
		.root = -1,
		.copy = { entry->file.id, kind, -1, 0, file->version.size, check_unchanged },
	};
	*file = LIVE_FILE_NONE;
	return intake;
}

/* Holding these keeps a container's mounts busy. */
static void let_go_of_process(struct intake *intake)
{
	auto_close int process = take_fd(&intake->process);
	auto_close int root = take_fd(&intake->root);
}

/* Takes the error, which says why the file is missing. */
static void intake_end(struct intake *intake, struct symv_error *miss)
{
	struct file_entry *entry = intake->entry;
	if (miss && digest_known(&intake->image.info.content_digest))
		file_table_unclaim(intake->table, &intake->image.info.content_digest, intake->copy.kind);
	/* Without its debug file an object still has its symbols. */
	if (intake->copy.kind != CONTENT_DEBUG_FILE) {
		bool unsupported = miss && symv_error_code(miss) == SYMV_ERROR_UNSUPPORTED;
		if (miss)
			file_entry_miss(intake->table, entry,
					unsupported ? SYMV_REASON_UNSUPPORTED : SYMV_REASON_NO_OBJECT,
					symv_error_message(miss));
		file_entry_end(entry);
	}
	symv_error_destroy(miss);
	let_go_of_process(intake);
	close_scoped(&intake->copy.fd);
	live_file_release(&intake->file);
	live_image_release(&intake->image);
	free(intake);
}

static struct symv_error *copy_out(struct intake *intake)
{
	if (intake->copy.fd < 0)
		TRY(live_file_open(&intake->file, -1, &intake->copy.fd));
	return outbox_copy_file(intake->table->options.outbox, &intake->copy);
}

static void run_copy(struct job *job)
{
	struct intake *intake = container_of(job, struct intake, job);
	intake_end(intake, copy_out(intake));
}

static void start_copy(struct intake *intake)
{
	let_go_of_process(intake);
	intake->job.run = run_copy;
	pool_submit(&intake->table->copiers, &intake->job);
}

static struct symv_error *note_progress(void *context, struct span piece)
{
	struct file_table *table = context;
	(void)piece;
	table->progress_ns = monotonic_ns();
	return NULL;
}

static bool wants_bytes(const struct file_table *table, const struct object_info *info)
{
	return table->options.outbox && (!table->options.thin || info->build_id.size == 0);
}

/* Says which entry stores the bytes, if any does. */
static const struct file_entry *describe(struct file_table *table, struct file_entry *entry, struct object_info *info,
					 bool keep_bytes)
{
	const struct file_entry *owner =
		keep_bytes ? file_table_claim(table, entry, &info->content_digest, CONTENT_FILE) : NULL;
	info->name = entry->file.name;
	info->same_contents_as = owner && owner != entry ? owner->file.id : OBJECT_NONE;
	first_error_keep(&table->failure, event_emit_object(table->options.sink, entry->file.id, info));
	return owner;
}

static struct symv_error *read_small_file(struct intake *intake, struct blob **ret)
{
	if (intake->file.version.size > SMALL_FILE_SIZE || intake->copy.offset ||
	    outbox_content_backlog(intake->table->options.outbox) > SMALL_FILES_BUDGET)
		return NULL;
	return blob_from_fd(intake->copy.fd, "it", BLOB_READ, ret);
}

static void copy_debug_file(struct intake *intake, const struct file_entry *owner, struct live_file *file)
{
	/* Copies of an object share their contents, so the first debug file serves them all. */
	if (file->handle < 0 || file_table_claim(intake->table, intake->entry, &intake->image.info.content_digest,
						 CONTENT_DEBUG_FILE) != intake->entry)
		return;
	struct intake *debug = intake_create(intake->table, intake->entry, CONTENT_DEBUG_FILE, file);
	if (debug) {
		debug->copy.object = owner->file.id;
		start_copy(debug);
	}
}

static void watch_for_writes(struct intake *intake)
{
	struct file_table *table = intake->table;
	int watch = table->options.overwrites ? overwrites_watch(table->options.overwrites, intake->copy.fd) : 0;
	intake->entry->file.watch = MAX(watch, 0);
}

static struct symv_error *read_headers(struct intake *intake)
{
	struct file_entry *entry = intake->entry;
	struct file_key key = entry->file.key;
	TRY(live_file_open(&intake->file, intake->process, &intake->copy.fd));
	TRY(live_file_check_generation(intake->copy.fd, &key));
	struct live_image_request request = { intake->copy.fd, intake->file.version.size, &intake->mapping };
	if (intake->table->options.with_unwind_tables)
		request.list_more = unwind_visit_needed_ranges;
	TRY(live_image_read(&request, &intake->image));
	if (!intake->image.elf) {
		entry->file.is_anonymous =
			intake->mapping.shared || span_starts_with(span_of_string(entry->file.name), "/memfd:");
		return entry->file.is_anonymous ? NULL : error_new(SYMV_ERROR_UNSUPPORTED, "it is not an ELF file");
	}
	watch_for_writes(intake);
	TRY(live_file_check_unchanged(&intake->file));
	struct object_info *info = &intake->image.info;
	info->key = key;
	info->changed_ns = intake->file.version.changed_ns;
	intake->copy.offset = info->embedded_at.value;
	intake->copy.size = info->size;
	entry->is_whole_file = info->embedded_at.value == 0;
	entry->file.embedded_at = info->embedded_at;
	entry->file.tables = file_table_unwind_tables(intake->table, &intake->image);
	return NULL;
}

static void hash_pages(void *hashes, size_t segment, uint64_t offset, struct span piece)
{
	page_hashes_add(hashes, segment, offset, piece);
}

static struct symv_error *identify(struct intake *intake, bool *ret_needs_copy)
{
	struct file_table *table = intake->table;
	struct file_entry *entry = intake->entry;
	TRY(read_headers(intake));
	if (!intake->image.elf)
		return NULL;
	/* A capture's events can come in any order, so its mappings need not wait for the rest. */
	entry->file.settled = table->options.outbox != NULL;

	struct object_info *info = &intake->image.info;
	bool keep_bytes = wants_bytes(table, info);
	auto_blob struct blob *bytes = NULL;
	scoped(live_file_release) struct live_file debug_file = LIVE_FILE_NONE;
	if (keep_bytes) {
		live_image_find_debug_file(&intake->image, intake->root, span_of_string(entry->file.name),
					   !intake->has_our_root, &debug_file);
		TRY(read_small_file(intake, &bytes));
	}
	let_go_of_process(intake);
	struct live_digest_request digests = { intake->copy.fd, keep_bytes || info->build_id.size == 0, bytes,
					       note_progress, table };
	scoped(page_hashes_destroy_scoped) struct page_hashes *hashes =
		table->options.overwrites ? page_hashes_create(info) : NULL;
	digests.on_code = hashes ? hash_pages : NULL;
	digests.code_context = hashes;
	if (table->options.outbox || info->build_id.size == 0)
		TRY(live_image_digest(&intake->image, &digests));
	TRY(live_file_check_unchanged(&intake->file));
	entry->file.hashes = take_ptr(hashes);
	entry->file.is_hashed = true;

	if (table->options.on_file)
		table->options.on_file(table->options.context, intake->copy.fd);
	const struct file_entry *owner = describe(table, entry, info, keep_bytes);
	copy_debug_file(intake, owner, &debug_file);
	*ret_needs_copy = owner == entry && !bytes;
	return owner == entry && bytes ? event_emit_content(table->options.sink, entry->file.id, CONTENT_FILE, bytes)
				       : NULL;
}

static void run_identify(struct job *job)
{
	struct intake *intake = container_of(job, struct intake, job);
	bool needs_copy = false;
	intake->table->progress_ns = monotonic_ns();
	struct symv_error *miss = identify(intake, &needs_copy);
	if (!miss && needs_copy)
		start_copy(intake);
	else
		intake_end(intake, miss);
}

void file_intake_start(struct file_table *table, struct file_entry *entry, const struct live_file_search *search,
		       struct live_file *file)
{
	struct intake *intake = intake_create(table, entry, CONTENT_FILE, file);
	if (!intake)
		return;
	intake->mapping = *search->mapping;
	intake->mapping.path = entry->file.name;
	/* Among the filesystems without a device of their own, the process's mount table tells FUSE from NFS. */
	if (search->mapping->key.major == 0)
		intake->process = fcntl(search->process, F_DUPFD_CLOEXEC, 0);
	int task = search->process >= 0 ? search->process : search->relative;
	intake->root = live_root_open(task);
	intake->has_our_root = intake->root < 0 || live_shares_our_root(task);
	if (intake->root < 0)
		intake->root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	intake->job.run = run_identify;
	pool_submit(&table->readers, &intake->job);
}

void file_intake_vdso(struct file_table *table, struct file_entry *entry, const struct live_file_search *search)
{
	scoped(live_image_release) struct live_image image = { 0 };
	auto_error struct symv_error *miss = live_vdso_read(search->process, search->mapping, &image);
	if (miss) {
		file_entry_miss(table, entry, SYMV_REASON_NO_OBJECT, symv_error_message(miss));
	} else {
		entry->file.tables = file_table_unwind_tables(table, &image);
		/* No package holds this file, so even a thin capture does. */
		if (describe(table, entry, &image.info, table->options.outbox != NULL) == entry)
			first_error_keep(&table->failure, event_emit_content(table->options.sink, entry->file.id,
									     CONTENT_FILE, image.sparse));
	}
	file_entry_end(entry);
}

/* A JIT only ever appends, so its file may grow during the copy, but not once the JIT has ended. */
static struct symv_error *check_still_its_own(struct file_copy *copy)
{
	struct intake *intake = container_of(copy, struct intake, copy);
	intake->table->progress_ns = monotonic_ns();
	if (!intake->ended_ns)
		return NULL;
	if (intake->file.version.modified_ns > live_file_time(intake->ended_ns))
		return error_new(SYMV_ERROR_MISMATCH, "another process wrote to it before it could be copied");
	return live_file_check_unchanged(&intake->file);
}

void file_table_copy_jit_file(struct file_table *table, object_id id, const struct object_info *info,
			      struct live_file *file, uint64_t ended_ns)
{
	struct file_entry *entry = file_entry_create(table, info->kind, id, span_of_string(info->name));
	if (!entry) {
		first_error_keep(&table->failure, error_no_memory());
		return;
	}
	live_file_refresh(file);
	struct intake *intake = intake_create(table, entry, CONTENT_FILE, file);
	if (intake) {
		intake->ended_ns = ended_ns;
		intake->copy.check = check_still_its_own;
		start_copy(intake);
	}
}
