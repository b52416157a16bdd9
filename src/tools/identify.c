#include "tools/identify.h"

#include "base/containers/intern.h"
#include "elf/compression.h"
#include "elf/elf.h"
#include "kernel/format/modules.h"
#include "kernel/live/files.h"
#include "output/json.h"
#include "proc/process.h"

static void format_rest_as_text(struct buffer *out, const struct object_info *object)
{
	if (object->build_id.size) {
		format_hex_bytes(out, object->build_id);
	} else if (digest_known(&object->content_digest)) {
		buffer_text(out, "hash:");
		format_hex_bytes(out, digest_span(&object->content_digest));
	} else {
		buffer_u8(out, '-');
	}
	buffer_u8(out, ' ');
	format_name(out, object->name);
	if (object->missed && object->missed_detail) {
		buffer_text(out, " (");
		format_name(out, object->missed_detail);
		buffer_u8(out, ')');
	}
}

static void format_rest_as_json(struct buffer *out, const struct object_info *object)
{
	struct json json = { .out = out };
	json_text(&json, "object", span_of_string(object->name));
	json_known_bytes(&json, "build_id", object->build_id);
	if (!object->build_id.size && digest_known(&object->content_digest))
		json_known_bytes(&json, "content_hash", digest_span(&object->content_digest));
	json_known_string(&json, "reason", symv_reason_name(object->missed));
	if (object->missed)
		json_known_string(&json, "detail", object->missed_detail);
}

void identity_format_rest(struct buffer *out, enum identity_format format, const struct object_info *object)
{
	(format == IDENTITY_JSONL ? format_rest_as_json : format_rest_as_text)(out, object);
}

static void format_line(struct buffer *out, enum identity_format format, const struct object_info *object)
{
	if (format == IDENTITY_JSONL) {
		struct json json = json_begin_line(out);
		format_rest_as_json(out, object);
		json_end_line(&json);
	} else {
		format_rest_as_text(out, object);
		buffer_u8(out, '\n');
	}
}

struct symv_error *identify_file(const char *path, enum identity_format format, struct buffer *out)
{
	auto_blob struct blob *file = NULL, *inflated = NULL;
	TRY(strcmp(path, "-") == 0 ? blob_from_fd(STDIN_FILENO, "standard input", BLOB_MAP, &file)
				   : blob_open(path, BLOB_MAP, &file));
	if (compression_of(blob_bytes(file)) != COMPRESSION_NONE) {
		struct symv_error *err = inflate_file(blob_bytes(file), &inflated);
		if (err)
			return error_context(err, "%s", path);
	}
	auto_elf struct elf *elf = NULL;
	TRY(elf_create(inflated ?: file, path, &elf));
	struct object_info object = { .name = path, .build_id = elf->build_id };
	if (object.build_id.size == 0)
		object.content_digest = digest_of(elf->bytes);
	format_line(out, format, &object);
	return NULL;
}

/* A file can have several executable mappings, and is listed once. */
struct process_listing {
	struct event_sink sink;
	enum identity_format format;
	struct intern_table lines;
	struct buffer line;
	struct arena names;
	struct object_info unhashed; /* waits for its contents, which come next; all zeros if there is none */
};

static void process_listing_release(struct process_listing *listing)
{
	intern_release(&listing->lines);
	buffer_release(&listing->line);
	arena_release(&listing->names);
}

static struct symv_error *list_object(struct process_listing *listing, const struct object_info *object)
{
	listing->line.size = 0;
	format_line(&listing->line, listing->format, object);
	TRY(buffer_check(&listing->line));
	return intern(&listing->lines, buffer_span(&listing->line)) == INTERN_NONE ? error_no_memory() : NULL;
}

static struct symv_error *accept_process_event(struct event_sink *sink, const struct event *event)
{
	struct process_listing *listing = container_of(sink, struct process_listing, sink);
	if (event->kind == EVENT_CONTENT && event->content.kind == CONTENT_FILE && listing->unhashed.name) {
		struct object_info object = listing->unhashed;
		object.content_digest = digest_of(blob_bytes(event->content.bytes.blob));
		listing->unhashed.name = NULL;
		return list_object(listing, &object);
	}
	const struct object_info *object = event->kind == EVENT_OBJECT ? event->object.info : NULL;
	if (!object || (object->kind != OBJECT_ELF && object->kind != OBJECT_VDSO))
		return NULL;
	if (object->build_id.size || object->missed)
		return list_object(listing, object);
	listing->unhashed = (struct object_info){ .name = object->name };
	return NULL;
}

struct symv_error *identify_process(uint32_t pid, enum identity_format format, struct buffer *out)
{
	scoped(process_listing_release) struct process_listing listing = { { accept_process_event }, format };
	TRY(live_process_describe(pid, &listing.names, &listing.sink));
	for (size_t i = 0; i < listing.lines.keys.count; i++)
		buffer_append(out, listing.lines.keys.items[i]);
	return NULL;
}

struct symv_error *identify_kernel(enum identity_format format, struct buffer *out)
{
	struct live_kernel_identity kernel;
	live_kernel_identify(&kernel);
	format_line(out, format,
		    &(struct object_info){ .name = "[kernel]", .build_id = live_build_id_span(&kernel.build_id) });

	scoped(buffer_release) struct buffer modules = { 0 };
	scoped(arena_release) struct arena names = { 0 };
	TRY(live_read_modules(&modules));
	struct module_line module;
	for (struct span rest = buffer_span(&modules); modules_next(&rest, &module);) {
		const char *name = arena_string(&names, module.name);
		const char *label = arena_printf(&names, "[%.*s]", SPAN_ARGS(module.name));
		if (!name || !label)
			return error_no_memory();
		struct live_build_id id;
		live_module_build_id(name, &id);
		format_line(out, format, &(struct object_info){ .name = label, .build_id = live_build_id_span(&id) });
	}
	return NULL;
}
