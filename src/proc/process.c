#include "proc/process.h"

#include "proc/image.h"
#include "proc/perf_map.h"

struct description {
	struct live_procfs procfs;
	uint32_t pid;
	int process;
	enum blob_access access;
	struct arena *arena;
	struct event_sink *sink;
	bool has_anonymous_code;
};

/* What one mapping turned out to be. */
struct finding {
	struct live_image image;
	struct file_key key;
	struct blob *contents;
	struct blob *debug_file;
};

static void finding_release(struct finding *finding)
{
	live_image_release(&finding->image);
	blob_unref(finding->contents);
	blob_unref(finding->debug_file);
}

static struct symv_error *load(const struct description *description, const struct live_file *file,
			       enum blob_access access, struct blob **ret)
{
	auto_close int fd = -1;
	TRY(live_file_open(file, description->process, &fd));
	return blob_from_fd(fd, "it", access, ret);
}

static void find_debug_file(const struct description *description, const struct live_mapping *mapping,
			    struct finding *finding)
{
	if (live_shares_our_root(description->process))
		return;
	auto_close int root = live_root_open(description->process);
	scoped(live_file_release) struct live_file file = LIVE_FILE_NONE;
	live_image_find_debug_file(&finding->image, root, live_mapping_name(mapping), true, &file);
	if (file.handle >= 0)
		symv_error_destroy(load(description, &file, description->access, &finding->debug_file));
}

static struct symv_error *find_file(const struct description *description, const struct live_mapping *mapping,
				    struct finding *finding)
{
	scoped(live_file_release) struct live_file file = LIVE_FILE_NONE;
	TRY(live_file_find(&(struct live_file_search){ mapping, 0, description->process, -1 }, &file));
	if (live_mapping_kind(mapping) == LIVE_MAPPING_JITDUMP) {
		finding->image.info.kind = OBJECT_JITDUMP;
		return load(description, &file, BLOB_READ, &finding->contents);
	}
	auto_close int fd = -1;
	TRY(live_file_open(&file, description->process, &fd));
	TRY(live_file_check_generation(fd, &finding->key));
	TRY(live_image_read(&(struct live_image_request){ fd, file.version.size, mapping }, &finding->image));
	if (!finding->image.elf)
		return NULL;
	auto_blob struct blob *whole = NULL;
	TRY(blob_from_fd(fd, "it", description->access, &whole));
	TRY(live_file_check_unchanged(&file));
	find_debug_file(description, mapping, finding);
	const struct object_info *info = &finding->image.info;
	struct span part =
		span_head(span_after(blob_bytes(whole), (size_t)info->embedded_at.value), (size_t)info->size);
	return blob_slice(whole, part, &finding->contents);
}

static struct symv_error *find_vdso(const struct description *description, const struct live_mapping *mapping,
				    struct finding *finding)
{
	TRY(live_vdso_read(description->process, mapping, &finding->image));
	finding->contents = blob_ref(finding->image.sparse);
	return NULL;
}

/* Leaves `*ret` alone for a mapping that holds no object's code. */
static struct symv_error *describe_object(struct description *description, const struct live_mapping *mapping,
					  object_id *ret)
{
	scoped(finding_release) struct finding finding = { .key = mapping->key };
	bool is_vdso = live_mapping_kind(mapping) == LIVE_MAPPING_VDSO;
	auto_error struct symv_error *miss = (is_vdso ? find_vdso : find_file)(description, mapping, &finding);
	if (!miss && !finding.contents)
		return NULL;
	struct object_info info = finding.image.info;
	if (miss)
		info = (struct object_info){ .kind = is_vdso ? OBJECT_VDSO : OBJECT_ELF,
					     .missed = SYMV_REASON_NO_OBJECT,
					     .missed_detail = symv_error_message(miss) };
	info.key = finding.key;
	info.name = arena_string(description->arena, live_mapping_name(mapping));
	if (!info.name)
		return error_no_memory();
	struct event_sink *sink = description->sink;
	object_id id = event_new_object_id(sink);
	if (info.kind == OBJECT_JITDUMP) {
		TRY(jit_file_announce(sink, id, &info, description->pid, 0));
	} else {
		TRY(event_emit_object(sink, id, &info));
		*ret = id;
	}
	if (finding.debug_file)
		TRY(event_emit_content(sink, id, CONTENT_DEBUG_FILE, finding.debug_file));
	return miss ? NULL : event_emit_content(sink, id, CONTENT_FILE, finding.contents);
}

static struct symv_error *describe_mapping(void *context, const struct live_mapping *mapping)
{
	struct description *description = context;
	object_id object = OBJECT_NONE;
	if (live_mapping_kind(mapping) != LIVE_MAPPING_ANONYMOUS)
		TRY(describe_object(description, mapping, &object));
	description->has_anonymous_code |= object == OBJECT_NONE;
	struct event_mapping range = { mapping->start,        mapping->size, { mapping->offset }, object, 0,
				       SYMV_EVIDENCE_CAPTURED };
	return event_emit(description->sink,
			  &(struct event){ EVENT_MAP, description->pid, description->pid, .mapping = range });
}

static struct symv_error *describe_thread(void *context, uint32_t tid, const char *comm)
{
	const struct description *description = context;
	return event_emit(description->sink, &(struct event){ EVENT_THREAD, description->pid, tid, .comm = comm });
}

static struct symv_error *describe_perf_map(const struct description *description)
{
	struct perf_map_place place = perf_map_locate(&description->procfs, description->process, description->pid);
	scoped(live_file_release) struct live_file file = LIVE_FILE_NONE;
	bool found = perf_map_find(&place, &file);
	close_scoped(&place.folder);
	auto_blob struct blob *contents = NULL;
	auto_error struct symv_error *miss = found ? load(description, &file, BLOB_READ, &contents) : NULL;
	if (!contents)
		return NULL;
	struct perf_map_path path = perf_map_path(&place);
	object_id id = event_new_object_id(description->sink);
	TRY(jit_file_announce(description->sink, id, &(struct object_info){ OBJECT_PERF_MAP, path.text },
			      description->pid, 0));
	return event_emit_content(description->sink, id, CONTENT_FILE, contents);
}

struct symv_error *live_process_describe_with(uint32_t pid, enum blob_access access, struct arena *arena,
					      struct event_sink *sink)
{
	struct description description = { .pid = pid, .access = access, .arena = arena, .sink = sink };
	TRY(live_procfs_probe(&description.procfs));
	auto_close int process = live_process_open(&description.procfs, pid);
	if (process < 0)
		return live_process_error(-process, pid);
	description.process = process;
	TRY(event_emit(sink, &(struct event){ EVENT_SCAN, pid, pid }));
	TRY(live_visit_threads(&description.procfs, process, describe_thread, &description));
	struct symv_error *err = live_visit_mappings(process, describe_mapping, &description);
	if (err && symv_error_errno(err)) {
		int errnum = symv_error_errno(err);
		symv_error_destroy(err);
		return live_process_error(errnum, pid);
	}
	return !err && description.has_anonymous_code ? describe_perf_map(&description) : err;
}

struct symv_error *live_process_describe(uint32_t pid, struct arena *arena, struct event_sink *sink)
{
	return live_process_describe_with(pid, BLOB_MAP, arena, sink);
}
