#include "input/trace/arguments.h"

#include <inttypes.h>
#include <linux/btf.h>

#include "base/containers/intern.h"
#include "base/io/format.h"
#include "kernel/format/kallsyms.h"

enum {
	MODIFIER_LIMIT = 32,
	/* No machine passes more in registers. */
	REGISTER_LIMIT = 16,
	NAME_LIMIT = 512,
};

struct type {
	const char *name;
	uint32_t kind; /* BTF_KIND_UNKN if there is no such type */
	uint32_t member_count;
	bool is_signed_enum;
	uint32_t size_or_target;
	struct cursor rest; /* at what follows it */
};

void trace_prototypes_release(struct trace_prototypes *prototypes)
{
	btf_release(&prototypes->btf);
	free(prototypes->functions.items);
}

static struct type type_of(const struct btf *btf, uint32_t id)
{
	struct type type = { .rest = btf_type_cursor(btf, id) };
	type.name = btf_string(btf, cursor_u32(&type.rest));
	uint32_t info = cursor_u32(&type.rest);
	type.kind = BTF_INFO_KIND(info);
	type.member_count = BTF_INFO_VLEN(info);
	type.is_signed_enum = BTF_INFO_KFLAG(info);
	type.size_or_target = cursor_u32(&type.rest);
	return type;
}

static struct type underlying_type_of(const struct btf *btf, uint32_t id)
{
	struct type type = type_of(btf, id);
	for (size_t i = 0; i < MODIFIER_LIMIT; i++) {
		if (type.kind != BTF_KIND_TYPEDEF && type.kind != BTF_KIND_VOLATILE && type.kind != BTF_KIND_CONST &&
		    type.kind != BTF_KIND_RESTRICT && type.kind != BTF_KIND_TYPE_TAG)
			break;
		type = type_of(btf, type.size_or_target);
	}
	return type;
}

struct function_names {
	struct intern_table names;
	ARRAY(uint32_t) prototypes; /* by the name's number; zero if functions of that name differ */
};

static void function_names_release(struct function_names *functions)
{
	intern_release(&functions->names);
	free(functions->prototypes.items);
}

static struct symv_error *list_functions(const struct btf *btf, struct function_names *ret)
{
	for (uint32_t id = 1; id <= btf->name_offsets.count; id++) {
		struct type type = type_of(btf, id);
		if (type.kind != BTF_KIND_FUNC || !type.name)
			continue;
		uint32_t number = intern(&ret->names, span_of(type.name, strnlen(type.name, NAME_LIMIT)));
		if (number == INTERN_NONE ||
		    (number == ret->prototypes.count && !array_append(&ret->prototypes, type.size_or_target)))
			return error_no_memory();
		if (ret->prototypes.items[number] != type.size_or_target)
			ret->prototypes.items[number] = 0;
	}
	return NULL;
}

/* The BTF is of the kernel itself, so a module's function gets no prototype, whatever its name. */
static struct symv_error *index_functions(struct trace_prototypes *prototypes)
{
	prototypes->is_indexed = true;
	TRY(btf_parse(prototypes->file->btf, &prototypes->btf));
	scoped(function_names_release) struct function_names functions = { 0 };
	TRY(list_functions(&prototypes->btf, &functions));
	struct kallsyms_reader reader = { .rest = prototypes->file->formats.kallsyms };
	for (struct kallsyms_line line; functions.prototypes.count && kallsyms_next(&reader, &line);) {
		if (!line.address || kallsyms_is_mapping_symbol(line.name))
			continue;
		uint32_t number = line.owner.size ? INTERN_NONE : intern_find(&functions.names, line.name);
		struct keyed function = { line.address,
					  number == INTERN_NONE ? 0 : functions.prototypes.items[number] };
		if (!array_append(&prototypes->functions, function))
			return error_no_memory();
	}
	return sort_keyed(prototypes->functions.items, prototypes->functions.count) ? NULL : error_no_memory();
}

/* The traced address is a few bytes into the function. Of several names for it, any with a prototype serves. */
static struct type prototype_at(const struct trace_prototypes *prototypes, uint64_t address)
{
	const struct keyed *functions = prototypes->functions.items;
	size_t end = keyed_count_at_most(functions, prototypes->functions.count, address);
	uint32_t id = 0;
	for (size_t i = end; !id && i > 0 && end - i < MODIFIER_LIMIT && functions[i - 1].key == functions[end - 1].key;
	     i--)
		id = (uint32_t)functions[i - 1].value;
	return type_of(&prototypes->btf, id);
}

/* The rest of a register that holds a smaller value is undefined. */
static uint64_t narrow(uint64_t value, uint32_t size, bool is_signed)
{
	if (size == 0 || size >= sizeof(value))
		return value;
	uint64_t sign = UINT64_C(1) << (8 * size - 1);
	value &= 2 * sign - 1;
	return is_signed ? (value ^ sign) - sign : value;
}

/* False if it is not known where this argument is, and so neither where the later ones are. */
static bool put_value(struct buffer *out, struct type type, struct cursor *registers, uint8_t word_size)
{
	bool is_aggregate = type.kind == BTF_KIND_STRUCT || type.kind == BTF_KIND_UNION;
	bool is_integer = type.kind == BTF_KIND_INT || type.kind == BTF_KIND_ENUM || type.kind == BTF_KIND_ENUM64;
	uint32_t size = type.kind == BTF_KIND_PTR ? word_size : type.size_or_target;
	/* Machines differ in where they pass a larger value, except for 16 bytes on the 64-bit ones. */
	if ((!is_aggregate && !is_integer && type.kind != BTF_KIND_PTR) || size == 0 ||
	    size > cursor_remaining(registers) || size > (is_aggregate && word_size == 8 ? 16 : word_size))
		return false;
	uint64_t value = cursor_uint(registers, word_size);
	if (is_aggregate) {
		buffer_printf(out, "(%s)[0x%" PRIx64, type.kind == BTF_KIND_STRUCT ? "STRUCT" : "UNION",
			      narrow(value, size, false));
		if (size > word_size)
			buffer_printf(out, ":0x%" PRIx64,
				      narrow(cursor_uint(registers, word_size), size - word_size, false));
		buffer_u8(out, ']');
	} else if (type.kind == BTF_KIND_ENUM) {
		buffer_printf(out, "%" PRId64, (int64_t)narrow(value, size, type.is_signed_enum));
	} else if (type.kind == BTF_KIND_INT && (BTF_INT_ENCODING(cursor_u32(&type.rest)) & BTF_INT_SIGNED)) {
		buffer_printf(out, "%" PRId64, (int64_t)narrow(value, size, true));
	} else {
		buffer_text(out, "0x");
		format_hex(out, narrow(value, size, false));
	}
	return true;
}

static void put_parameters(struct buffer *out, const struct btf *btf, struct type prototype, struct cursor registers,
			   uint8_t word_size)
{
	for (uint32_t i = 0; i < prototype.member_count; i++) {
		const char *name = btf_string(btf, cursor_u32(&prototype.rest));
		struct type type = underlying_type_of(btf, cursor_u32(&prototype.rest));
		buffer_text(out, i ? ", " : "");
		size_t start = out->size;
		buffer_append(out, span_of(name, name ? strnlen(name, NAME_LIMIT) : 0));
		buffer_u8(out, '=');
		if (!put_value(out, type, &registers, word_size)) {
			out->size = start;
			buffer_text(out, "...");
			return;
		}
	}
}

struct symv_error *trace_arguments_text(struct trace_prototypes *prototypes, uint64_t function, struct span registers,
					struct buffer *out)
{
	const struct trace_formats *formats = &prototypes->file->formats;
	size_t count = MIN(registers.size / formats->long_size, REGISTER_LIMIT);
	if (!prototypes->is_indexed)
		TRY(index_functions(prototypes));
	struct cursor c = cursor_over_endian(span_head(registers, count * formats->long_size), formats->big_endian);
	struct type prototype = prototype_at(prototypes, function);
	if (prototype.kind == BTF_KIND_FUNC_PROTO) {
		put_parameters(out, &prototypes->btf, prototype, c, formats->long_size);
		return NULL;
	}
	for (size_t i = 0; i < count; i++) {
		buffer_text(out, i ? ", " : "");
		format_hex(out, cursor_uint(&c, formats->long_size));
	}
	return NULL;
}
