#include "input/perf/events/bpf.h"

#include <linux/bpf.h>

#include "kernel/format/contents.h"

#define HOST_IS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

void perf_bpf_release(struct perf_bpf *bpf)
{
	for (size_t i = 0; i < bpf->types.count; i++)
		btf_release(&bpf->types.items[i]);
	free(bpf->types.items);
	free(bpf->programs.items);
	map_release(&bpf->type_indexes);
}

/* Entry `index` of an array. Past its end, the cursor has failed. */
static struct cursor entry_of(struct span array, size_t index, size_t entry_size)
{
	struct cursor c = cursor_over_endian(array, HOST_IS_BIG_ENDIAN);
	cursor_seek(&c, (uint64_t)index * entry_size);
	return cursor_split(&c, entry_size);
}

static uint64_t info_field(struct span info, size_t offset, size_t size)
{
	struct cursor c = cursor_over_endian(info, HOST_IS_BIG_ENDIAN);
	cursor_seek(&c, offset);
	return cursor_uint(&c, size);
}
#define INFO(member) \
	info_field(info, offsetof(struct bpf_prog_info, member), sizeof(((struct bpf_prog_info *)NULL)->member))

/* Empty if it is not all there. */
static struct span array_in(struct span data, uint64_t offset, uint64_t count, uint64_t entry_size)
{
	struct span array = { 0 };
	return span_slice(data, offset, count * entry_size, &array) ? array : span_of(NULL, 0);
}

/* perf has turned the kernel's pointers into offsets in the data. */
static struct perf_bpf_program decode_program(struct span info, struct span data)
{
	struct perf_bpf_program program = {
		.id = (uint32_t)INFO(id),
		.btf_id = (uint32_t)INFO(btf_id),
		.load_time_ns = INFO(load_time),
		.type_size = (uint32_t)INFO(func_info_rec_size),
		.line_size = (uint32_t)INFO(line_info_rec_size),
		.starts = array_in(data, INFO(jited_ksyms), INFO(nr_jited_ksyms), sizeof(uint64_t)),
		.sizes = array_in(data, INFO(jited_func_lens), INFO(nr_jited_func_lens), sizeof(uint32_t)),
		.types = array_in(data, INFO(func_info), INFO(nr_func_info), INFO(func_info_rec_size)),
		.lines = array_in(data, INFO(line_info), INFO(nr_line_info), INFO(line_info_rec_size)),
		.line_addresses = array_in(data, INFO(jited_line_info), INFO(nr_jited_line_info), sizeof(uint64_t)),
	};
	program.function_count = (uint32_t)(program.starts.size / sizeof(uint64_t));
	return program;
}

static struct symv_error *read_types(struct cursor c, struct perf_bpf *bpf)
{
	for (uint32_t count = cursor_u32(&c); count && !cursor_failed(&c); count--) {
		uint32_t id = cursor_u32(&c);
		struct span bytes = cursor_take(&c, cursor_u32(&c));
		if (!map_put(&bpf->type_indexes, id, bpf->types.count) || !array_append(&bpf->types, (struct btf){ 0 }))
			return error_no_memory();
		TRY(btf_parse(bytes, &bpf->types.items[bpf->types.count - 1]));
	}
	return NULL;
}

struct symv_error *perf_bpf_read(const struct perf_file *file, struct perf_bpf *ret)
{
	/* BTF is read only in this machine's byte order. */
	if (file->big_endian != HOST_IS_BIG_ENDIAN)
		return NULL;
	struct cursor c = perf_file_feature(file, FEATURE_BPF_PROGRAMS);
	for (uint32_t count = cursor_u32(&c); count; count--) {
		uint32_t info_size = cursor_u32(&c);
		uint32_t data_size = cursor_u32(&c);
		cursor_skip(&c, sizeof(uint64_t)); /* which arrays there are, as their counts also tell */
		struct span info = cursor_take(&c, info_size);
		struct span data = cursor_take(&c, data_size);
		if (cursor_failed(&c))
			break;
		if (!array_append(&ret->programs, decode_program(info, data)))
			return error_no_memory();
	}
	return read_types(perf_file_feature(file, FEATURE_BPF_TYPES), ret);
}

struct perf_bpf_function perf_bpf_function(const struct perf_bpf_program *program, uint32_t index)
{
	struct cursor start = entry_of(program->starts, index, sizeof(uint64_t));
	struct cursor size = entry_of(program->sizes, index, sizeof(uint32_t));
	struct cursor type = entry_of(program->types, index, program->type_size);
	cursor_skip(&type, offsetof(struct bpf_func_info, type_id));
	return (struct perf_bpf_function){ cursor_u64(&start), cursor_u32(&size), cursor_u32(&type) };
}

struct symv_error *perf_bpf_lines(const struct perf_bpf *bpf, const struct perf_bpf_program *program,
				  const struct perf_bpf_function *function, size_t *next_line, struct blob **ret)
{
	uint64_t index = map_get(&bpf->type_indexes, program->btf_id);
	const struct btf *btf = index < bpf->types.count ? &bpf->types.items[index] : NULL;
	const char *name = btf ? btf_type_name(btf, function->type_id) : NULL;
	if (!name)
		return NULL;
	struct bpf_lines_writer writer = { 0 };
	bpf_lines_begin(&writer, name);
	for (;; ++*next_line) {
		struct cursor address = entry_of(program->line_addresses, *next_line, sizeof(uint64_t));
		struct cursor line = entry_of(program->lines, *next_line, program->line_size);
		struct bpf_line row = { .offset = cursor_u64(&address) - function->start };
		cursor_seek(&line, offsetof(struct bpf_line_info, file_name_off));
		row.file = btf_string(btf, cursor_u32(&line));
		row.text = btf_string(btf, cursor_u32(&line));
		uint32_t place = cursor_u32(&line);
		if (cursor_failed(&address) || cursor_failed(&line) || row.offset > function->size)
			break;
		row.line = BPF_LINE_INFO_LINE_NUM(place);
		row.column = BPF_LINE_INFO_LINE_COL(place);
		if (row.file)
			bpf_lines_append(&writer, &row);
	}
	struct symv_error *err = blob_from_buffer(&writer.out, ret);
	buffer_release(&writer.out);
	return err;
}
