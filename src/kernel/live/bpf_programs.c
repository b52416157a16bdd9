#include "kernel/live/bpf_programs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <sys/syscall.h>

#include "base/containers/arena.h"
#include "base/io/file.h"
#include "base/io/format.h"
#include "kernel/format/contents.h"
#include "kernel/live/files.h"

/* Programs can be loaded as fast as they are listed. */
#define PROGRAM_LIMIT 1000000
/* A trampoline's key is the ID of a program, or with this bit of a BTF object, above the ID of a type in it. */
#define KEY_HOOKS_KERNEL UINT32_C(0x80000000)

/* The arrays of bpf_prog_info. */
struct program {
	struct bpf_prog_info info;
	const uint64_t *starts;
	const uint32_t *sizes;
	const uint8_t *tags;
	const struct bpf_func_info *types;
	const struct bpf_line_info *lines;
	const uint64_t *line_addresses;
	const uint8_t *code;
	size_t next_line;
};

static int bpf(enum bpf_cmd command, union bpf_attr *attr)
{
	return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
}

/* The kernel wants the whole union zeroed, which an initializer does not promise. */
static int bpf_with_id(enum bpf_cmd command, uint32_t id, uint32_t *ret_next_id)
{
	union bpf_attr attr;
	memset(&attr, 0, sizeof(attr));
	attr.start_id = id;
	int result = bpf(command, &attr);
	if (ret_next_id)
		*ret_next_id = attr.next_id;
	return result;
}

static bool get_info(int fd, void *info, size_t size)
{
	union bpf_attr attr;
	memset(&attr, 0, sizeof(attr));
	attr.info.bpf_fd = (uint32_t)fd;
	attr.info.info_len = (uint32_t)size;
	attr.info.info = (uintptr_t)info;
	return bpf(BPF_OBJ_GET_INFO_BY_FD, &attr) == 0;
}

static void drop_btf(struct bpf_reader *reader)
{
	btf_release(&reader->btf);
	blob_unref(take_ptr(reader->btf_bytes));
	reader->btf_id = 0;
}

void bpf_reader_release(struct bpf_reader *reader)
{
	drop_btf(reader);
	btf_release(&reader->kernel_btf);
	buffer_release(&reader->kernel_bytes);
}

static struct symv_error *load_btf(struct bpf_reader *reader, uint32_t id)
{
	if (id == reader->btf_id)
		return NULL;
	drop_btf(reader);
	auto_close int fd = id ? bpf_with_id(BPF_BTF_GET_FD_BY_ID, id, NULL) : -1;
	struct bpf_btf_info info = { 0 };
	if (fd < 0 || !get_info(fd, &info, sizeof(info)))
		return NULL;
	uint8_t *bytes;
	TRY(blob_allocate(info.btf_size, &bytes, &reader->btf_bytes));
	info = (struct bpf_btf_info){ .btf = (uintptr_t)bytes, .btf_size = info.btf_size };
	if (!get_info(fd, &info, sizeof(info)))
		return NULL;
	reader->btf_id = id;
	return btf_parse(blob_bytes(reader->btf_bytes), &reader->btf);
}

/* Asks twice: for the counts, and then for the arrays. Leaves no functions if that fails. */
static struct symv_error *describe_program(int fd, bool copy_code, struct arena *arena, struct program *ret)
{
	struct bpf_prog_info counts = { 0 };
	*ret = (struct program){ 0 };
	if (!get_info(fd, &counts, sizeof(counts)) || counts.jited_prog_len == 0)
		return NULL;
	uint32_t functions = counts.nr_jited_ksyms;
	uint32_t lines = MIN(counts.nr_line_info, counts.nr_jited_line_info);
	uint32_t code_size = copy_code ? counts.jited_prog_len : 0;
	ret->starts = arena_array(arena, functions + 1, sizeof(*ret->starts));
	ret->sizes = arena_array(arena, functions + 1, sizeof(*ret->sizes));
	ret->tags = arena_array(arena, functions + 1, BPF_TAG_SIZE);
	ret->types = arena_array(arena, functions + 1, sizeof(*ret->types));
	ret->lines = arena_array(arena, lines + 1, sizeof(*ret->lines));
	ret->line_addresses = arena_array(arena, lines + 1, sizeof(*ret->line_addresses));
	ret->code = arena_array(arena, code_size + 1, 1);
	if (!ret->starts || !ret->sizes || !ret->tags || !ret->types || !ret->lines || !ret->line_addresses ||
	    !ret->code)
		return error_no_memory();
	struct bpf_prog_info info = {
		.nr_jited_ksyms = functions,
		.jited_ksyms = (uintptr_t)ret->starts,
		.nr_jited_func_lens = functions,
		.jited_func_lens = (uintptr_t)ret->sizes,
		.nr_prog_tags = MIN(functions, counts.nr_prog_tags),
		.prog_tags = counts.nr_prog_tags ? (uintptr_t)ret->tags : 0,
		.nr_func_info = MIN(functions, counts.nr_func_info),
		.func_info_rec_size = counts.func_info_rec_size,
		.func_info = counts.nr_func_info ? (uintptr_t)ret->types : 0,
		.nr_line_info = lines,
		.line_info_rec_size = counts.line_info_rec_size,
		.line_info = lines ? (uintptr_t)ret->lines : 0,
		.nr_jited_line_info = lines,
		.jited_line_info_rec_size = counts.jited_line_info_rec_size,
		.jited_line_info = lines ? (uintptr_t)ret->line_addresses : 0,
		.jited_prog_len = code_size,
		.jited_prog_insns = (uintptr_t)ret->code,
	};
	/* A kernel with larger records than the ones here would overrun the arrays. */
	if (counts.func_info_rec_size > sizeof(*ret->types) || counts.line_info_rec_size > sizeof(*ret->lines))
		info.nr_func_info = info.nr_line_info = info.nr_jited_line_info = 0;
	if (get_info(fd, &info, sizeof(info)) && info.jited_ksyms && info.jited_func_lens)
		ret->info = info;
	ret->info.nr_line_info = lines;
	return NULL;
}

static char *symbol_of(const struct program *program, size_t index, const char *btf_name)
{
	scoped(buffer_release) struct buffer symbol = { 0 };
	buffer_text(&symbol, BPF_PROGRAM_PREFIX);
	/* The first function is listed under the tag of the whole program. */
	format_hex_bytes(&symbol,
			 span_of(index ? program->tags + index * BPF_TAG_SIZE : program->info.tag, BPF_TAG_SIZE));
	const char *name = btf_name ? btf_name : index ? "F" : program->info.name;
	if (name[0])
		buffer_printf(&symbol, "_%s", name);
	const char *text = buffer_string(&symbol);
	return symbol.failed ? NULL : strdup(text);
}

/* The rows of all functions are in one array, in the functions' order. */
static struct symv_error *write_lines(const struct btf *btf, struct program *program, const char *name,
				      struct bpf_function *function)
{
	struct bpf_lines_writer writer = { 0 };
	bpf_lines_begin(&writer, name);
	for (; program->next_line < program->info.nr_line_info; program->next_line++) {
		const struct bpf_line_info *line = &program->lines[program->next_line];
		struct bpf_line row = {
			.offset = program->line_addresses[program->next_line] - function->start,
			.line = BPF_LINE_INFO_LINE_NUM(line->line_col),
			.column = BPF_LINE_INFO_LINE_COL(line->line_col),
			.file = btf_string(btf, line->file_name_off),
			.text = btf_string(btf, line->line_off),
		};
		if (row.offset > function->size)
			break;
		if (row.file)
			bpf_lines_append(&writer, &row);
	}
	struct symv_error *err = blob_from_buffer(&writer.out, &function->lines);
	buffer_release(&writer.out);
	return err;
}

static struct symv_error *copy_code(const uint8_t *code, struct bpf_function *function)
{
	scoped(buffer_release) struct buffer text = { 0 };
	uint8_t *room = text_pieces_append(&text, function->start, function->size);
	if (!room)
		return error_no_memory();
	memcpy(room, code, function->size);
	return blob_from_buffer(&text, &function->code);
}

struct symv_error *bpf_read_program(struct bpf_reader *reader, uint32_t id, struct bpf_functions *ret)
{
	auto_close int fd = bpf_with_id(BPF_PROG_GET_FD_BY_ID, id, NULL);
	if (fd < 0)
		return NULL;
	scoped(arena_release) struct arena arena = { 0 };
	struct program program;
	TRY(describe_program(fd, reader->copy_code, &arena, &program));
	TRY(load_btf(reader, program.info.btf_id));
	for (size_t i = 0, code_offset = 0; i < program.info.nr_jited_ksyms; code_offset += program.sizes[i++]) {
		if (!array_append(ret, (struct bpf_function){ id, program.sizes[i], program.starts[i] }))
			return error_no_memory();
		struct bpf_function *function = &ret->items[ret->count - 1];
		function->needs_trampoline = program.info.type == BPF_PROG_TYPE_TRACING ||
					     program.info.type == BPF_PROG_TYPE_LSM ||
					     program.info.type == BPF_PROG_TYPE_STRUCT_OPS;
		const char *name = btf_type_name(&reader->btf, program.types[i].type_id);
		function->symbol = symbol_of(&program, i, name);
		if (!function->symbol)
			return error_no_memory();
		if (name)
			TRY(write_lines(&reader->btf, &program, name, function));
		if (reader->copy_code && code_offset + function->size <= program.info.jited_prog_len)
			TRY(copy_code(program.code + code_offset, function));
	}
	return NULL;
}

struct symv_error *bpf_read_programs(struct bpf_reader *reader, struct bpf_functions *ret, bool *ret_listed)
{
	uint32_t id = 0;
	size_t count = 0;
	for (; count < PROGRAM_LIMIT && bpf_with_id(BPF_PROG_GET_NEXT_ID, id, &id) == 0; count++)
		TRY(bpf_read_program(reader, id, ret));
	*ret_listed = count < PROGRAM_LIMIT && errno == ENOENT;
	return NULL;
}

static struct symv_error *find_hooked_program(struct bpf_reader *reader, uint32_t id, uint32_t type, const char **ret)
{
	auto_close int fd = bpf_with_id(BPF_PROG_GET_FD_BY_ID, id, NULL);
	struct bpf_prog_info info = { 0 };
	TRY(load_btf(reader, fd >= 0 && get_info(fd, &info, sizeof(info)) ? info.btf_id : 0));
	*ret = btf_type_name(&reader->btf, type);
	return NULL;
}

static struct symv_error *find_hooked_kernel_function(struct bpf_reader *reader, uint32_t btf_id, uint32_t type,
						      const char **ret)
{
	if (reader->kernel_bytes.size == 0) {
		auto_error struct symv_error *unread =
			file_read(AT_FDCWD, "/sys/kernel/btf/vmlinux", &reader->kernel_bytes);
		if (!unread)
			TRY(btf_parse(buffer_span(&reader->kernel_bytes), &reader->kernel_btf));
	}
	*ret = btf_type_name(&reader->kernel_btf, type);
	if (*ret || !reader->kernel_btf.whole)
		return NULL;
	TRY(load_btf(reader, btf_id));
	*ret = btf_module_type_name(&reader->kernel_btf, &reader->btf, type);
	return NULL;
}

struct symv_error *bpf_read_trampoline(struct bpf_reader *reader, const char *symbol, struct blob **ret)
{
	*ret = NULL;
	if (!span_starts_with(span_of_string(symbol), BPF_TRAMPOLINE_PREFIX))
		return NULL;
	/* Some kernels add "_" and a count. */
	uint64_t key = strtoull(symbol + strlen(BPF_TRAMPOLINE_PREFIX), NULL, 10);
	uint32_t owner = (uint32_t)(key >> 32), type = (uint32_t)key & ~KEY_HOOKS_KERNEL;
	const char *hooked;
	TRY((key & KEY_HOOKS_KERNEL ? find_hooked_kernel_function : find_hooked_program)(reader, owner, type, &hooked));
	if (!hooked || !hooked[0])
		return NULL;
	scoped(buffer_release) struct buffer name = { 0 };
	buffer_printf(&name, "%s[%s]", symbol, hooked);
	struct bpf_lines_writer writer = { 0 };
	bpf_lines_begin(&writer, buffer_string(&name));
	struct symv_error *err = buffer_check(&name) ?: blob_from_buffer(&writer.out, ret);
	buffer_release(&writer.out);
	return err;
}

const char *bpf_hidden_code_advice(const struct bpf_functions *functions, bool listed)
{
	if (!live_kallsyms_hides_bpf())
		return NULL;
	if (!listed)
		return "kallsyms lists no BPF programs, since net.core.bpf_jit_kallsyms is 0; set it to 1, or run as "
		       "root";
	for (size_t i = 0; i < functions->count; i++)
		if (functions->items[i].needs_trampoline)
			return "BPF trampolines that exist already have no names, since net.core.bpf_jit_kallsyms is "
			       "0; "
			       "set it to 1";
	return NULL;
}

void bpf_functions_release(struct bpf_functions *functions)
{
	for (size_t i = 0; i < functions->count; i++) {
		free(functions->items[i].symbol);
		blob_unref(functions->items[i].lines);
		blob_unref(functions->items[i].code);
	}
	free(functions->items);
	*functions = (struct bpf_functions){ 0 };
}
