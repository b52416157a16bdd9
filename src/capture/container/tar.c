/* The ustar header, as POSIX describes it under pax. */
#include "capture/container/layout.h"

struct tar_field {
	size_t offset;
	size_t size;
};

static const struct tar_field mode_field = { 100, 8 };
static const struct tar_field owner_field = { 108, 8 };
static const struct tar_field group_field = { 116, 8 };
static const struct tar_field size_field = { 124, 12 };
static const struct tar_field time_field = { 136, 12 };
static const struct tar_field checksum_field = { 148, 8 };

enum {
	TYPE_OFFSET = 156,
	MAGIC_OFFSET = 257,
	REGULAR_FILE = '0',
};

static const char magic_and_version[8] = { 'u', 's', 't', 'a', 'r', 0, '0', '0' };

/* The field's last byte stays a NUL. */
static void put_octal(uint8_t *header, struct tar_field field, uint64_t value)
{
	for (size_t i = field.size - 1; i-- > 0; value >>= 3)
		header[field.offset + i] = (uint8_t)('0' + (value & 7));
}

static uint64_t get_octal(const uint8_t *header, struct tar_field field)
{
	uint64_t value = 0;
	for (size_t i = field.offset; i < field.offset + field.size && header[i] >= '0' && header[i] <= '7'; i++)
		value = value << 3 | (header[i] & 7);
	return value;
}

/* The checksum's own field counts as spaces. */
static uint64_t checksum(const uint8_t *header)
{
	uint64_t sum = ' ' * checksum_field.size;
	for (size_t i = 0; i < TAR_BLOCK_SIZE; i++)
		sum += header[i];
	for (size_t i = 0; i < checksum_field.size; i++)
		sum -= header[checksum_field.offset + i];
	return sum;
}

void tar_header_encode(struct buffer *out, const char *name, size_t size, uint64_t modified_s)
{
	uint8_t header[TAR_BLOCK_SIZE] = { 0 };
	memcpy(header, name, strnlen(name, ARCHIVE_NAME_SIZE - 1));
	put_octal(header, mode_field, 0600);
	put_octal(header, owner_field, 0);
	put_octal(header, group_field, 0);
	put_octal(header, size_field, size);
	put_octal(header, time_field, modified_s);
	header[TYPE_OFFSET] = REGULAR_FILE;
	memcpy(header + MAGIC_OFFSET, magic_and_version, sizeof(magic_and_version));
	put_octal(header, checksum_field, checksum(header));
	buffer_append(out, span_of(header, sizeof(header)));
}

bool tar_header_decode(struct span bytes, const char **ret_name, uint32_t *ret_size)
{
	const uint8_t *header = bytes.data;
	if (bytes.size < TAR_BLOCK_SIZE || header[TYPE_OFFSET] != REGULAR_FILE || header[ARCHIVE_NAME_SIZE - 1] != 0 ||
	    memcmp(header + MAGIC_OFFSET, magic_and_version, sizeof(magic_and_version)) != 0 ||
	    get_octal(header, checksum_field) != checksum(header))
		return false;
	uint64_t size = get_octal(header, size_field);
	*ret_name = (const char *)header;
	*ret_size = (uint32_t)size;
	return size <= ARCHIVE_MEMBER_LIMIT;
}
