/* Code that the kernel generated: one symbol over the whole object, and for BPF its BTF name and lines. */
#include "base/containers/search.h"
#include "kernel/format/contents.h"
#include "kernel/names/sources.h"
#include "resolve/capture.h"

struct generated_namer {
	struct namer namer;
	const struct object_info *info;
	struct blob *lines;
	const char *function;
	ARRAY(struct bpf_line) rows;
};

static const struct bpf_line *row_at(const struct generated_namer *namer, uint64_t offset)
{
	size_t end = partition_point(i, 0, namer->rows.count, namer->rows.items[i].offset <= offset);
	return end ? &namer->rows.items[end - 1] : NULL;
}

static struct symv_error *generated_name(struct namer *base, const object_offset *offsets, size_t count,
					 const struct naming_request *request, struct naming *ret)
{
	const struct generated_namer *namer = container_of(base, struct generated_namer, namer);
	struct symv_frame *frames = arena_array(request->arena, count, sizeof(*frames));
	if (!frames)
		return error_no_memory();
	for (size_t i = 0; i < count && (!namer->info->size || offsets[i].value < namer->info->size); i++) {
		const struct bpf_line *row = request->lines ? row_at(namer, offsets[i].value) : NULL;
		if (row && row->line)
			frames[i] = (struct symv_frame){ .file = row->file, .line = row->line, .column = row->column };
		frames[i].function = namer->function;
		ret[i] = (struct naming){
			.symbol = namer->info->name,
			.symbol_offset = offsets[i].value,
			.symbol_size = namer->info->size,
			.frames = &frames[i],
			.frame_count = 1,
		};
	}
	return NULL;
}

/* The "name" of "bpf_prog_TAG_name". */
static struct span program_name(const char *symbol)
{
	struct span name = span_of_string(symbol);
	return span_starts_with(name, "bpf_prog_") ? span_after(name, strlen("bpf_prog_0123456789abcdef_")) : name;
}

static struct symv_error *generated_find(struct namer *base, struct span name, name_match_visitor *visit, void *context)
{
	const struct generated_namer *namer = container_of(base, struct generated_namer, namer);
	const char *symbol = namer->info->name;
	if (!span_is(name, symbol) && !span_is(name, namer->function) && !span_equal(name, program_name(symbol)))
		return NULL;
	return visit(context, &(struct name_match){ .symbol = symbol, .size = namer->info->size });
}

static void generated_destroy(struct namer *base)
{
	struct generated_namer *namer = container_of(base, struct generated_namer, namer);
	blob_unref(namer->lines);
	free(namer->rows.items);
	free(namer);
}

static struct symv_error *read_lines(struct generated_namer *namer, const struct symv_object *object)
{
	TRY(kernel_object_content(object, CONTENT_LINES, &namer->lines));
	struct bpf_lines_reader reader = bpf_lines_read(blob_bytes(namer->lines));
	namer->function = reader.function[0] ? reader.function : object->info->name;
	for (struct bpf_line row; bpf_lines_next(&reader, &row);) {
		if (!array_append(&namer->rows, row))
			return error_no_memory();
	}
	return NULL;
}

static struct symv_error *seek_witness(struct generated_namer *namer, const struct symv_object *object)
{
	bool is_listed = false;
	if (object->info->end_unwatched && object->capture->kernel)
		TRY(kernel_sources_list_later(object->capture->kernel, object->info, &is_listed));
	namer->namer.lacks_witness = object->info->end_unwatched && !is_listed;
	return NULL;
}

struct symv_error *namer_open_generated(const struct symv_object *object, struct namer_or_reason *ret)
{
	static const struct namer_ops ops = { generated_name, generated_find, generated_destroy };
	if (!object->info->name || !object->info->name[0]) {
		*ret = (struct namer_or_reason){ .reason = SYMV_REASON_NO_SYMBOL };
		return NULL;
	}
	struct generated_namer *namer = calloc(1, sizeof(*namer));
	if (!namer)
		return error_no_memory();
	namer->namer = (struct namer){ &ops, SYMV_EVIDENCE_CAPTURED };
	namer->info = object->info;
	struct symv_error *err = read_lines(namer, object) ?: seek_witness(namer, object);
	if (err)
		generated_destroy(&namer->namer);
	else
		*ret = (struct namer_or_reason){ .namer = &namer->namer };
	return err;
}
