#include "kernel/format/btf.h"

#include <linux/btf.h>

/* The bytes that follow a type: some of its own, and some for each member. */
static const struct {
	uint8_t own;
	uint8_t each;
} extra_sizes[] = {
	[BTF_KIND_INT] = { sizeof(uint32_t), 0 },
	[BTF_KIND_ARRAY] = { sizeof(struct btf_array), 0 },
	[BTF_KIND_STRUCT] = { 0, sizeof(struct btf_member) },
	[BTF_KIND_UNION] = { 0, sizeof(struct btf_member) },
	[BTF_KIND_ENUM] = { 0, sizeof(struct btf_enum) },
	[BTF_KIND_FUNC_PROTO] = { 0, sizeof(struct btf_param) },
	[BTF_KIND_VAR] = { sizeof(struct btf_var), 0 },
	[BTF_KIND_DATASEC] = { 0, sizeof(struct btf_var_secinfo) },
	[BTF_KIND_DECL_TAG] = { sizeof(struct btf_decl_tag), 0 },
	[BTF_KIND_ENUM64] = { 0, sizeof(struct btf_enum64) },
};

static struct cursor native_cursor(struct span bytes)
{
	return cursor_over_endian(bytes, __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
}

static struct span take_section(struct cursor *header, struct span body)
{
	uint32_t offset = cursor_u32(header);
	uint32_t size = cursor_u32(header);
	struct span section = { 0 };
	span_slice(body, offset, size, &section);
	return section;
}

struct symv_error *btf_parse(struct span bytes, struct btf *ret)
{
	*ret = (struct btf){ 0 };
	struct cursor header = native_cursor(bytes);
	if (cursor_u16(&header) != BTF_MAGIC)
		return NULL;
	cursor_skip(&header, 2); /* version and flags */
	struct span body = span_after(bytes, cursor_u32(&header));
	ret->types = take_section(&header, body);
	struct cursor types = native_cursor(ret->types);
	ret->strings = take_section(&header, body);
	for (;;) {
		ret->whole = !cursor_failed(&types) && cursor_remaining(&types) == 0;
		uint32_t name = cursor_u32(&types);
		uint32_t info = cursor_u32(&types);
		uint32_t kind = BTF_INFO_KIND(info);
		if (cursor_failed(&types) || kind >= ARRAY_SIZE(extra_sizes))
			return NULL;
		uint32_t offset = (uint32_t)(ret->types.size - cursor_remaining(&types) - sizeof(name) - sizeof(info));
		if (!array_append(&ret->type_offsets, offset) || !array_append(&ret->name_offsets, name))
			return error_no_memory();
		cursor_skip(&types, sizeof(uint32_t) + extra_sizes[kind].own +
					    (uint64_t)extra_sizes[kind].each * BTF_INFO_VLEN(info));
	}
}

void btf_release(struct btf *btf)
{
	free(btf->type_offsets.items);
	free(btf->name_offsets.items);
	*btf = (struct btf){ 0 };
}

struct cursor btf_type_cursor(const struct btf *btf, uint32_t type_id)
{
	if (type_id == 0 || type_id > btf->type_offsets.count)
		return native_cursor((struct span){ 0 });
	return native_cursor(span_after(btf->types, btf->type_offsets.items[type_id - 1]));
}

const char *btf_type_name(const struct btf *btf, uint32_t type_id)
{
	if (type_id == 0 || type_id > btf->name_offsets.count)
		return NULL;
	return btf_string(btf, btf->name_offsets.items[type_id - 1]);
}

const char *btf_module_type_name(const struct btf *kernel, const struct btf *module, uint32_t type_id)
{
	size_t index = (size_t)type_id - kernel->name_offsets.count - 1;
	if (index >= module->name_offsets.count)
		return NULL;
	uint32_t offset = module->name_offsets.items[index];
	return offset < kernel->strings.size ? btf_string(kernel, offset)
					     : btf_string(module, offset - (uint32_t)kernel->strings.size);
}
