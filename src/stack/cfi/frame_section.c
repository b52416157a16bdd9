#include "stack/cfi/frame_section.h"

#include "base/containers/array.h"

enum pointer_encoding {
	DW_EH_PE_absptr = 0x00,
	DW_EH_PE_uleb128 = 0x01,
	DW_EH_PE_udata2 = 0x02,
	DW_EH_PE_udata4 = 0x03,
	DW_EH_PE_udata8 = 0x04,
	DW_EH_PE_sleb128 = 0x09,
	DW_EH_PE_sdata2 = 0x0a,
	DW_EH_PE_sdata4 = 0x0b,
	DW_EH_PE_sdata8 = 0x0c,
	DW_EH_PE_pcrel = 0x10,
	DW_EH_PE_datarel = 0x30,
	POINTER_FORMAT_MASK = 0x0f,
};

enum {
	SEARCH_ROW_SIZE = 8,
	/* Real ones have at most a few letters. The limit keeps a CIE that many entries share quick to read. */
	LONGEST_AUGMENTATION = 16,
};

static uint64_t read_formatted(struct cursor *c, uint8_t encoding)
{
	switch (encoding & POINTER_FORMAT_MASK) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_u64(c);
	case DW_EH_PE_uleb128:
		return cursor_uleb(c);
	case DW_EH_PE_sleb128:
		return (uint64_t)cursor_sleb(c);
	case DW_EH_PE_udata2:
		return cursor_u16(c);
	case DW_EH_PE_sdata2:
		return (uint64_t)(int16_t)cursor_u16(c);
	case DW_EH_PE_udata4:
		return cursor_u32(c);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)cursor_u32(c);
	default:
		cursor_fail(c);
		return 0;
	}
}

uint64_t frame_section_pointer(const struct frame_section *section, struct cursor *c, uint8_t encoding)
{
	uint64_t here = section->address.value + (uint64_t)(c->next - section->bytes.data);
	uint64_t value = read_formatted(c, encoding);
	uint8_t relation = encoding & (uint8_t)~POINTER_FORMAT_MASK;
	if (relation == DW_EH_PE_pcrel)
		return here + value;
	if (relation != DW_EH_PE_absptr)
		cursor_fail(c);
	return value;
}

bool frame_section_read_header(struct frame_section *section, struct span header, elf_vaddr header_address)
{
	const struct frame_section origin = { .bytes = header, .address = header_address };
	struct cursor c = cursor_over(header);
	uint8_t version = cursor_u8(&c);
	uint8_t address_encoding = cursor_u8(&c);
	uint8_t count_encoding = cursor_u8(&c);
	uint8_t table_encoding = cursor_u8(&c);
	if (version != 1)
		return false;
	section->address.value = frame_section_pointer(&origin, &c, address_encoding);
	if (cursor_failed(&c))
		return false;
	uint64_t count = frame_section_pointer(&origin, &c, count_encoding);
	if (table_encoding == (DW_EH_PE_datarel | DW_EH_PE_sdata4) && count <= cursor_remaining(&c) / SEARCH_ROW_SIZE) {
		section->search_table = cursor_take(&c, count * SEARCH_ROW_SIZE);
		section->search_base = header_address;
	}
	return true;
}

struct record {
	struct cursor body; /* after the ID; it has failed if the record is damaged */
	bool is_cie;
	uint64_t cie_offset;
	uint64_t end; /* zero if the length is damaged */
};

static struct record read_record(const struct frame_section *section, uint64_t offset)
{
	struct cursor c = cursor_over(section->bytes);
	cursor_seek(&c, offset);
	uint64_t length = cursor_u32(&c);
	bool wide = length == UINT32_MAX;
	if (wide)
		length = cursor_u64(&c);
	uint64_t id_offset = cursor_offset(&c);
	struct record record = { .body = cursor_split(&c, length) };
	record.end = cursor_failed(&c) ? 0 : cursor_offset(&c);
	if (section->is_debug_frame) {
		record.cie_offset = wide ? cursor_u64(&record.body) : cursor_u32(&record.body);
		record.is_cie = record.cie_offset == (wide ? UINT64_MAX : UINT32_MAX);
	} else {
		uint32_t distance = cursor_u32(&record.body);
		record.cie_offset = id_offset - distance;
		record.is_cie = distance == 0;
	}
	return record;
}

static bool read_augmentation(struct cursor *c, struct span letters, struct frame_entry *entry)
{
	if (letters.size == 0)
		return true;
	if (letters.data[0] != 'z')
		return false;
	entry->has_augmentation_data = true;
	struct cursor data = cursor_split(c, cursor_uleb(c));
	for (size_t i = 1; i < letters.size; i++) {
		switch (letters.data[i]) {
		case 'R':
			entry->pointer_encoding = cursor_u8(&data);
			break;
		case 'S':
			entry->is_signal_frame = true;
			break;
		case 'P': /* the personality routine */
			read_formatted(&data, cursor_u8(&data));
			break;
		case 'L': /* the encoding of exception tables */
			cursor_skip(&data, 1);
			break;
		case 'B': /* arm64's second signing key */
		case 'G': /* arm64's tagged stack */
			break;
		default:
			return false;
		}
	}
	return !cursor_failed(&data);
}

static bool read_cie(const struct frame_section *section, uint64_t offset, struct frame_entry *ret)
{
	struct record cie = read_record(section, offset);
	struct cursor *c = &cie.body;
	uint8_t version = cursor_u8(c);
	struct cursor letters = cursor_over(span_head(cursor_rest(c), LONGEST_AUGMENTATION));
	struct span augmentation = span_of_string(cursor_string(&letters));
	cursor_skip(c, augmentation.size + 1);
	if (!cie.is_cie || cursor_failed(&letters) || (version != 1 && version != 3 && version != 4))
		return false;
	/* A byte for the size of an address, and one for that of a segment selector, which must be zero. */
	if (version == 4 && cursor_u16(c) != sizeof(uint64_t))
		return false;
	*ret = (struct frame_entry){ .code_alignment = cursor_uleb(c) };
	ret->data_alignment = cursor_sleb(c);
	ret->return_register = version == 1 ? cursor_u8(c) : cursor_uleb(c);
	if (!read_augmentation(c, augmentation, ret))
		return false;
	ret->initial_instructions = cursor_rest(c);
	return !cursor_failed(c);
}

static bool read_fde(const struct frame_section *section, struct record fde, struct frame_entry *ret)
{
	struct cursor *c = &fde.body;
	if (cursor_failed(c) || fde.is_cie || !read_cie(section, fde.cie_offset, ret))
		return false;
	ret->start.value = frame_section_pointer(section, c, ret->pointer_encoding);
	ret->size = read_formatted(c, ret->pointer_encoding);
	if (ret->has_augmentation_data)
		cursor_skip(c, cursor_uleb(c));
	ret->instructions = cursor_rest(c);
	return !cursor_failed(c);
}

/* Linkers leave the entries of discarded functions at address zero, or some at their offsets from it. */
static bool is_live(const struct frame_entry *entry, const struct function_symbols *live)
{
	return entry->start.value && entry->size &&
	       (!live || function_symbols_have_size(live, entry->start.value, entry->size));
}

struct symv_error *frame_section_index(struct frame_section *section, const struct function_symbols *live)
{
	if (section->search_table.size)
		return NULL;
	auto_array ARRAY(struct keyed) index = { 0 };
	for (uint64_t offset = 0; offset < section->bytes.size;) {
		struct record record = read_record(section, offset);
		/* A zero length ends .eh_frame, and other data may follow it in the segment. */
		if (record.end == 0 || (cursor_failed(&record.body) && !section->is_debug_frame))
			break;
		struct frame_entry entry;
		if (read_fde(section, record, &entry) && is_live(&entry, live) &&
		    !array_append(&index, (struct keyed){ entry.start.value, offset }))
			return error_no_memory();
		offset = record.end;
	}
	if (!sort_keyed(index.items, index.count))
		return error_no_memory();
	section->index_count = index.count;
	section->index = take_ptr(index.items);
	return NULL;
}

void frame_section_release(struct frame_section *section)
{
	free(section->index);
}

static struct keyed row_at(const struct frame_section *section, size_t row)
{
	if (section->index)
		return section->index[row];
	struct cursor c = cursor_over(span_after(section->search_table, row * SEARCH_ROW_SIZE));
	uint64_t start = section->search_base.value + read_formatted(&c, DW_EH_PE_sdata4);
	uint64_t entry = section->search_base.value + read_formatted(&c, DW_EH_PE_sdata4);
	return (struct keyed){ start, entry - section->address.value };
}

enum frame_search frame_section_find(const struct frame_section *section, elf_vaddr address, struct frame_entry *ret)
{
	size_t count = section->index ? section->index_count : section->search_table.size / SEARCH_ROW_SIZE;
	size_t low = partition_point(i, 0, count, row_at(section, i).key <= address.value);
	if (low == 0)
		return FRAME_ENTRY_ABSENT;
	struct keyed row = row_at(section, low - 1);
	if (!read_fde(section, read_record(section, row.value), ret) || ret->start.value != row.key)
		return FRAME_ENTRY_CORRUPT;
	return address.value - ret->start.value < ret->size ? FRAME_ENTRY_FOUND : FRAME_ENTRY_ABSENT;
}
