#include "model/object.h"

struct symv_error *content_load(const struct content *content, enum content_kind kind, struct blob **ret)
{
	if (content->source)
		return content->source->load(content->source, content->object, kind, ret);
	*ret = blob_ref(content->blob);
	return NULL;
}

bool segments_address_of(const struct code_segment *segments, size_t count, file_offset offset, elf_vaddr *ret)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t inside = offset.value - segments[i].offset.value;
		if (offset.value >= segments[i].offset.value && inside < segments[i].size) {
			ret->value = segments[i].address.value + inside;
			return true;
		}
	}
	return false;
}

bool segments_offset_of(const struct code_segment *segments, size_t count, elf_vaddr address, file_offset *ret)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t inside = address.value - segments[i].address.value;
		if (address.value >= segments[i].address.value && inside < segments[i].size) {
			ret->value = segments[i].offset.value + inside;
			return true;
		}
	}
	return false;
}
