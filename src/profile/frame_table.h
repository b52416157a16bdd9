/* Numbers the distinct locations and stacks of a profile. All zeros is an empty table. */
#pragma once

#include "model/profile.h"
#include "model/source_function.h"
#include "resolve/capture.h"

/* What makes a location distinct. It has no padding, since it is compared as bytes. */
struct location_key {
	/* For a marker, its address is the marker. For interpreted code it is the function, and its offset the line. */
	struct symv_location location;
	uint32_t mapping;
	uint16_t kind; /* enum frame_kind */
	uint16_t is_return;
};

/* The kind of a key whose address is the number of a shrunk capture's place. */
#define KEY_OF_SHRUNK_PLACE FRAME_KIND_COUNT

struct place_range {
	size_t first;
	size_t count;
};

struct frame_table {
	struct intern_table locations; /* of struct location_key */
	struct intern_table stacks;    /* of location numbers, and then one word for how the stack ends */
	struct intern_table mapping_keys;
	struct intern_table functions; /* of struct source_function, which an input keeps only while it is read */
	ARRAY(struct profile_mapping) mappings;
	ARRAY(struct kernel_frame) kernel_frames; /* by location */
	ARRAY(uint32_t) stack;                    /* the one being built */
	struct arena arena;
	const struct symv_capture *capture;
	struct place_range places; /* of the capture, if it is shrunk */
	struct cached_frame *cache;
};

void frame_table_release(struct frame_table *table);
/* Sets the capture that the next samples come from. */
must_check struct symv_error *frame_table_start(struct frame_table *table, const struct symv_capture *capture);
must_check struct symv_error *frame_table_add_stack(struct frame_table *table, const struct sample *sample,
						    uint32_t *ret);
must_check struct symv_error *frame_table_add_kernel_address(struct frame_table *table, uint64_t time_ns,
							     uint64_t address, uint32_t *ret_location);

struct profile_stack frame_table_stack(const struct frame_table *table, uint32_t number);

static inline const struct location_key *frame_table_location(const struct frame_table *table, uint32_t number)
{
	return (const struct location_key *)table->locations.keys.items[number].data;
}

static inline const struct source_function *frame_table_function(const struct frame_table *table,
								 const struct location_key *key)
{
	return (const struct source_function *)table->functions.keys.items[key->location.address].data;
}
