#include "dwarf/variables/constants.h"
#include "dwarf/variables/entry.h"

enum {
	TYPE_CHAIN_LIMIT = 64
};

/* Multiplies `count` by the length of each dimension. One that is not constant leaves the size unknown. */
static struct symv_error *count_items(const struct entry *array, uint64_t *count, bool *ret_known)
{
	struct entry child = *array;
	*ret_known = array->has_children;
	while (*ret_known) {
		TRY(entry_read(array->unit, child.end, &child));
		if (!child.tag)
			break;
		uint64_t length = 0, lower = 0;
		entry_number(&child, ATTRIBUTE_LOWER_BOUND, &lower);
		if (!entry_number(&child, ATTRIBUTE_COUNT_OF_ITEMS, &length)) {
			*ret_known = entry_number(&child, ATTRIBUTE_UPPER_BOUND, &length);
			length += 1 - lower;
		}
		*ret_known &= child.tag == DW_TAG_subrange_type && !child.has_children &&
			      !__builtin_mul_overflow(*count, length, count);
	}
	return NULL;
}

static bool is_pointer(uint64_t tag)
{
	return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type ||
	       tag == DW_TAG_ptr_to_member_type;
}

static bool is_other_name(uint64_t tag)
{
	return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
	       tag == DW_TAG_restrict_type || tag == DW_TAG_immutable_type || tag == DW_TAG_template_alias;
}

struct symv_error *type_size(struct entry_units *units, const struct entry *type, uint64_t *ret, bool *ret_known)
{
	struct entry entry = *type;
	uint64_t count = 1, size = 0;
	*ret_known = false;
	for (size_t length = 0; !entry_number(&entry, ATTRIBUTE_BYTE_SIZE, &size); length++) {
		uint64_t tag = entry.tag;
		bool goes_on = is_other_name(tag);
		if (tag == DW_TAG_array_type)
			TRY(count_items(&entry, &count, &goes_on));
		if (is_pointer(tag)) {
			size = entry.unit->unit.header.encoding.address_size;
			if (tag == DW_TAG_ptr_to_member_type)
				TRY(entry_follow(units, &entry, ATTRIBUTE_TYPE, &entry));
			/* A pointer to a method also holds an adjustment of `this`. */
			size *= entry.tag == DW_TAG_subroutine_type ? 2 : 1;
			break;
		}
		if (!goes_on || length == TYPE_CHAIN_LIMIT)
			return NULL;
		TRY(entry_follow(units, &entry, ATTRIBUTE_TYPE, &entry));
	}
	*ret_known = !__builtin_mul_overflow(count, size, ret);
	return NULL;
}
