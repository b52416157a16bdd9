#include "log/user.h"

#include <glob.h>

#include "base/io/text.h"
#include "log/dialects/scan.h"
#include "perf/record.h"
#include "store/store.h"

enum {
	SMALLEST_PAGE = 4096,
	LARGEST_PAGE = 65536,
};

void log_user_release(struct log_user *user)
{
	for (size_t i = 0; i < user->files.count; i++) {
		lookup_release(&user->files.items[i].lookup);
		symv_capture_destroy(user->files.items[i].capture);
		elf_unref(user->files.items[i].elf);
	}
	free(user->files.items);
	intern_release(&user->paths);
}

struct symv_location log_locate(const struct log_sources *sources, const struct log_context *context,
				const struct log_frame *frame)
{
	struct symv_query query = {
		.address = frame->address,
		.pid = sources->lookup.pid ?: frame->pid ?: context->pid,
		.flags = log_frame_flags(frame),
	};
	struct symv_location location;
	symv_locate(sources->capture, &query, 1, &location);
	/* The log's pid can be that of a thread, or of another namespace. */
	if (location.reason == SYMV_REASON_NO_PROCESS && !sources->lookup.pid) {
		query.pid = PID_ANY;
		symv_locate(sources->capture, &query, 1, &location);
	}
	return location;
}

static struct span file_name_of(struct span path)
{
	const uint8_t *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
	return span_after(path, slash ? (size_t)(slash - path.data) + 1 : 0);
}

/* A log has the name of a link, such as libc.so.6, and a capture that of its target, such as libc-2.28.so. */
static struct span without_version(struct span name)
{
	for (size_t i = 1; i < name.size; i++) {
		bool before_digit = i + 1 < name.size && is_decimal_digit(name.data[i + 1]);
		if (name.data[i] == '.' || name.data[i] == ' ' || (name.data[i] == '-' && before_digit))
			return span_head(name, i);
	}
	return name;
}

bool log_names_object(const struct log_frame *frame, const struct symv_object *object)
{
	struct span name = file_name_of(frame->object);
	if (span_equal(without_version(name), without_version(file_name_of(span_of_string(object->label)))))
		return true;
	/* glibc prints argv[0], and the kernel names a process after the link that it was started by. */
	const struct symv_capture *capture = object->capture;
	struct span comm = span_head(name, PERF_COMM_SIZE - 1);
	return object->info->kind == OBJECT_ELF &&
	       timeline_command_maps(capture->timeline, comm, frame->address, (object_id)(object - capture->objects));
}

static struct symv_error *open_file(struct log_sources *sources, const char *path, struct log_file *ret)
{
	auto_blob struct blob *blob = NULL;
	TRY(blob_open(path, sources->store->access, &blob));
	TRY(elf_create(blob, path, &ret->elf));
	struct symv_capture_opts opts = { .size = sizeof(opts),
					  .elf = path,
					  .flags = sources->force ? SYMV_CAPTURE_FORCE : 0 };
	TRY(symv_capture_create(sources->store, &opts, &ret->capture));
	ret->lookup.capture = ret->capture;
	return NULL;
}

/* NULL if there is no such ELF file. The pointer lasts until the next call. */
static struct symv_error *file_at(struct log_user *user, const char *path, struct log_file **ret)
{
	*ret = NULL;
	if (access(path, F_OK) != 0)
		return NULL;
	uint32_t number = intern(&user->paths, span_of_string(path));
	if (number == INTERN_NONE)
		return error_no_memory();
	if (number == user->files.count) {
		if (!array_append(&user->files, (struct log_file){ 0 }))
			return error_no_memory();
		TRY(store_tolerate(user->sources->store->files,
				   open_file(user->sources, path, &user->files.items[number])));
	}
	*ret = user->files.items[number].capture ? &user->files.items[number] : NULL;
	return NULL;
}

static struct symv_error *add_location(struct log_sources *sources, const struct symv_location *location,
				       struct log_answer *answer)
{
	const struct symv_result *result;
	TRY(log_symbolize(sources, location, &result));
	log_answer_add_result(answer, result);
	return NULL;
}

/* The kernel's line gives a mapping's place and size. Of the file's code segments, only one must have that size. */
static bool address_of_fault(const struct elf *elf, const struct log_frame *frame, elf_vaddr *ret)
{
	if (frame->offset)
		return segments_address_of(elf->code_segments, elf->code_segment_count, (file_offset){ frame->offset },
					   ret);
	uint64_t inside = frame->address - frame->mapping_start;
	for (uint64_t page = SMALLEST_PAGE; inside < frame->size && page <= LARGEST_PAGE; page *= 4) {
		size_t fitting = 0;
		for (size_t i = 0; i < elf->segment_count; i++) {
			const struct elf_segment *segment = &elf->segments[i];
			uint64_t start = segment->address / page * page;
			uint64_t size = (segment->address + segment->memory_size - start + page - 1) / page * page;
			if (segment->type == PT_LOAD && segment->flags & PF_X && size == frame->size) {
				ret->value = start + inside;
				fitting++;
			}
		}
		if (fitting)
			return fitting == 1;
	}
	return false;
}

static bool is_signal_return(const struct elf *elf, elf_vaddr address)
{
	/* mov $__NR_rt_sigreturn, %rax; syscall */
	static const uint8_t code[] = { 0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00, 0x0f, 0x05 };
	return elf->machine == EM_X86_64 &&
	       span_equal(span_head(elf_bytes_at(elf, address), sizeof(code)), span_of(code, sizeof(code)));
}

static struct symv_error *answer_from_file(struct log_sources *sources, struct log_file *file,
					   const struct log_frame *frame, struct log_answer *answer)
{
	if (frame->symbol.size)
		return log_answer_by_name(sources, &file->lookup, frame, (struct span){ 0 }, answer);
	elf_vaddr address = { frame->offset };
	if (frame->kind == LOG_FRAME_FAULT && !address_of_fault(file->elf, frame, &address)) {
		log_warn(sources, "%s has no code segment that fits the log's mapping; it may be another build",
			 file->elf->name);
		return NULL;
	}
	answer->stops_next = is_signal_return(file->elf, address);
	struct symv_query query = { .address = address.value,
				    .flags = answer->stops_next ? 0 : log_frame_flags(frame) };
	struct symv_location location;
	symv_locate(file->capture, &query, 1, &location);
	return add_location(sources, &location, answer);
}

/* The paths that the frame's file may have here. */
struct places {
	ARRAY(const char *) paths; /* NULL-terminated */
	struct arena arena;
};

static void places_release(struct places *places)
{
	free(places->paths.items);
	arena_release(&places->arena);
}

static bool add_place(struct places *places, const char *root, const char *folder, struct span name)
{
	const char *path = arena_printf(&places->arena, "%s%s%.*s", root, folder, SPAN_ARGS(name));
	return path && array_append(&places->paths, path);
}

/* The kernel gives a file's name alone, and so does glibc for a program that was found through PATH. */
static bool add_usual_places(struct places *places, const char *root, struct span name)
{
	static const char *const folders[] = { "/usr/bin/", "/usr/sbin/", "/usr/local/bin/", "/usr/lib64/",
					       "/usr/lib/" };
	bool added = true;
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		added = added && add_place(places, root, folders[i], name);
	const char *pattern = arena_printf(&places->arena, "%s/usr/lib/*-linux-*/", root);
	scoped(globfree) glob_t multiarch = { 0 };
	added = added && pattern && glob(pattern, 0, NULL, &multiarch) != GLOB_NOSPACE;
	for (size_t i = 0; i < multiarch.gl_pathc; i++)
		added = added && add_place(places, "", multiarch.gl_pathv[i], name);
	return added;
}

static struct symv_error *list_places(const struct log_sources *sources, struct span name, struct places *ret)
{
	bool has_folder = name.size && memchr(name.data, '/', name.size), added = true;
	for (const char *const *root = store_sysroots(sources->store->files); *root; root++)
		added = added && (has_folder ? add_place(ret, *root, "/", name) : add_usual_places(ret, *root, name));
	added = added && add_place(ret, "", "", name) && (has_folder || add_usual_places(ret, "", name));
	return added && array_append(&ret->paths, NULL) ? NULL : error_no_memory();
}

/* The file of -e, if the frame is in it. */
static struct symv_error *given_file(struct log_user *user, const struct log_frame *frame, struct log_file **ret)
{
	const char *given = user->sources->capture->opts.elf;
	*ret = NULL;
	if (!given)
		return NULL;
	TRY(file_at(user, given, ret));
	struct log_build_id id = log_build_id_parse(frame->build_id);
	bool same_name = span_is(file_name_of(frame->object), path_basename(given));
	bool same_id = *ret && span_equal(span_of(id.bytes, id.size), (*ret)->elf->build_id);
	if (id.size ? !same_id && !(same_name && user->sources->force) : !same_name)
		*ret = NULL;
	return NULL;
}

static struct symv_error *file_with_id(struct log_user *user, const struct log_frame *frame, struct span build_id,
				       struct log_file **ret)
{
	scoped(places_release) struct places places = { 0 };
	TRY(list_places(user->sources, frame->object, &places));
	struct store *store = user->sources->store->files;
	const char *key = arena_printf(&places.arena, "%c%.*s", '\n', SPAN_ARGS(frame->build_id));
	struct file_search search = {
		.build_id = build_id,
		.path = arena_printf(&places.arena, "the log's %.*s", SPAN_ARGS(frame->object)),
		.candidates = places.paths.items,
		.force = user->sources->force,
	};
	uint32_t number = key && search.path ? intern(&user->paths, span_of_string(key)) : INTERN_NONE;
	if (number == INTERN_NONE)
		return error_no_memory();
	if (number == user->files.count) {
		if (!array_append(&user->files, (struct log_file){ 0 }))
			return error_no_memory();
		auto_found_file struct found_file found = { 0 };
		TRY(store_find_debug_file(store, &search, &found));
		if (found.reason == SYMV_REASON_NO_OBJECT)
			TRY(store_find_code_file(store, &search, &found));
		if (found.file.elf)
			TRY(store_tolerate(store,
					   open_file(user->sources, found.file.elf->name, &user->files.items[number])));
		else if (found.reason == SYMV_REASON_NO_OBJECT)
			log_warn(user->sources,
				 "no file with build ID %.*s was found for %.*s; add it with symvault store add",
				 SPAN_ARGS(frame->build_id), SPAN_ARGS(frame->object));
	}
	*ret = user->files.items[number].capture ? &user->files.items[number] : NULL;
	return NULL;
}

/* Nothing but its path ties such a file to the log, so it takes --force, and its answers say so. */
static struct symv_error *file_by_path(struct log_user *user, const struct log_frame *frame, struct log_file **ret)
{
	struct log_sources *sources = user->sources;
	scoped(places_release) struct places places = { 0 };
	TRY(list_places(sources, frame->object, &places));
	for (const char **path = places.paths.items; *path && !*ret; path++)
		TRY(file_at(user, *path, ret));
	if (!*ret) {
		log_warn(sources, "%.*s was not found; name it with -e, or give --sysroot or --with",
			 SPAN_ARGS(frame->object));
	} else if (!sources->force) {
		log_warn(sources,
			 "%s is unverified, since nothing but its path ties it to the log; if it is the file that ran, "
			 "name it with -e or use --force",
			 (*ret)->elf->name);
		*ret = NULL;
	}
	return NULL;
}

struct symbol_search {
	uint64_t position;
	bool found;
};

static struct symv_error *note_position(void *context, const struct name_match *match)
{
	struct symbol_search *search = context;
	search->found |= match->position == search->position;
	return NULL;
}

/* Whether the capture has at the frame's address what the log says was there, and not another process's code. */
static struct symv_error *confirms(const struct symv_location *location, const struct log_frame *frame,
				   struct span build_id, bool *ret)
{
	const struct object_info *info = location->object && !location->reason ? location->object->info : NULL;
	*ret = false;
	if (!info || info->kind == OBJECT_GIVEN_ELF)
		return NULL;
	if (frame->symbol.size) {
		struct symbol_search search = { location->offset - frame->offset };
		TRY(object_find(location->object, frame->symbol, note_position, &search));
		*ret = search.found;
		return NULL;
	}
	if (build_id.size ? !span_equal(build_id, info->build_id)
			  : info->kind == OBJECT_ELF && !log_names_object(frame, location->object))
		return NULL;
	elf_vaddr address;
	*ret = frame->kind == LOG_FRAME_FAULT || info->segment_count == 0 ||
	       (segments_address_of(info->segments, info->segment_count, (file_offset){ location->offset }, &address) &&
		address.value == frame->offset);
	return NULL;
}

/* A frame's offset is an address in its file, and a capture knows the file offset for that. */
static bool locate_by_build_id(const struct log_sources *sources, const struct log_frame *frame, struct span build_id,
			       struct symv_location *ret)
{
	const struct symv_capture *capture = sources->capture;
	for (size_t i = 1; build_id.size && i < capture->object_count; i++) {
		file_offset offset;
		const struct object_info *info = capture->objects[i].info;
		if (info->kind == OBJECT_ELF && !info->missed && span_equal(build_id, info->build_id) &&
		    segments_offset_of(info->segments, info->segment_count, (elf_vaddr){ frame->offset }, &offset)) {
			auto_error struct symv_error *err =
				symv_locate_build_id(sources->capture, build_id.data, build_id.size, offset.value,
						     log_frame_flags(frame), ret);
			return !err;
		}
	}
	return false;
}

struct symv_error *log_user_frame(struct log_user *user, const struct log_context *context,
				  const struct log_frame *frame, struct log_answer *answer)
{
	struct log_sources *sources = user->sources;
	struct log_build_id id = log_build_id_parse(frame->build_id);
	struct span build_id = span_of(id.bytes, id.size);
	struct symv_location location;
	if (frame->kind == LOG_FRAME_BUILD_ID) {
		if (id.size == 0)
			return NULL;
		TRY(symv_locate_build_id(sources->capture, id.bytes, id.size, frame->offset, log_frame_flags(frame),
					 &location));
		return add_location(sources, &location, answer);
	}
	location = log_locate(sources, context, frame);
	bool confirmed;
	TRY(confirms(&location, frame, build_id, &confirmed));
	if (confirmed || locate_by_build_id(sources, frame, build_id, &location))
		return add_location(sources, &location, answer);

	struct log_file *file = NULL;
	TRY(given_file(user, frame, &file));
	if (!file && id.size) {
		TRY(file_with_id(user, frame, build_id, &file));
	} else if (!file) {
		TRY(file_by_path(user, frame, &file));
		answer->doubt = "unverified";
	}
	return file ? answer_from_file(sources, file, frame, answer) : NULL;
}
