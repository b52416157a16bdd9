/* A stored index. Its size and checksums are made right here, or nothing would get past them. */
#include "harness.h"
#include "symbols/index/pages.h"

static struct blob *sealed(struct span body)
{
	enum {
		KEY_OFFSET = 12
	};
	scoped(buffer_release) struct buffer bytes = { 0 };
	buffer_text(&bytes, INDEX_MAGIC);
	buffer_u32(&bytes, INDEX_VERSION);
	buffer_fill(&bytes, 0, sizeof(struct digest));
	buffer_u32(&bytes, (uint32_t)body.size);
	buffer_u32(&bytes, INDEX_LAST_VOLUME);
	buffer_append(&bytes, span_after(body, bytes.size));
	for (size_t page = 0; page < index_page_count(body.size); page++) {
		struct span written = span_head(buffer_span(&bytes), body.size);
		buffer_u32(&bytes,
			   index_checksum(span_head(span_after(written, page * INDEX_PAGE_SIZE), INDEX_PAGE_SIZE)));
	}
	return fuzz_blob(buffer_span(&bytes));
}

void fuzz_one(struct span input)
{
	auto_blob struct blob *blob = sealed(input);
	auto_index struct index *index = NULL;
	if (!succeeded(index_open(blob, &(struct digest){ 0 }, &index, NULL)) || !index)
		return;
	/* The seeds' code starts at 0x1000. */
	elf_vaddr addresses[FUZZ_ADDRESSES];
	for (size_t i = 0; i < FUZZ_ADDRESSES; i++)
		addresses[i].value = 0x1000 + 11 * i;
	scoped(arena_release) struct arena arena = { 0 };
	struct naming namings[FUZZ_ADDRESSES] = { 0 };
	const struct naming_request request = { input.size & 1, input.size & 2, 1, &arena };
	if (succeeded(index_name(index, addresses, FUZZ_ADDRESSES, &request, namings)))
		fuzz_read_namings(namings, FUZZ_ADDRESSES);
}
