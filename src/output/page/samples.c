/*
 * The page's numbers, as columns of LEB128, since like numbers compress well together. A path is a stack's boxes from
 * the root. An entry is all that samples can have in common, and a row is an entry at one time. script/data.js reads
 * them.
 */
#include "output/gzip.h"
#include "output/page/page.h"

enum {
	FINEST_TICK_NS = 1000,
	/* Beyond this the samples of one tick are merged, so that the page grows no more with the recording's length.
	 */
	EXACT_SAMPLE_LIMIT = 2000000,
	COARSE_TICKS = 4096,
	/* Unpacking takes a turn of the browser's event loop, so a small page is whole as soon as it has loaded. */
	LEAST_SIZE_TO_PACK = 1 << 20,
	NO_EVENT = UINT16_MAX,
};

enum column {
	PATH_SHARED, /* how many boxes it has in common with the path before */
	PATH_ADDED,
	PATH_BOXES,
	ENTRY_KIND, /* the event, the side and whether it is a wait */
	ENTRY_THREAD,
	ENTRY_PATH,
	ENTRY_LINE,
	ROW_TICKS, /* signed, since the row before */
	ROW_ENTRY, /* zero for the first that has not come yet, else one more than its number */
	ROW_SAMPLES,
	ROW_WEIGHT, /* signed, against the last row that was as much of a wait */
	COLUMN_COUNT
};

struct entry {
	uint32_t kind;
	uint32_t thread;
	uint32_t path;
	uint32_t line;
};

struct row {
	uint32_t entry;
	bool is_wait;
	uint64_t tick;
	uint64_t samples;
	uint64_t weight;
};

struct packer {
	const struct query_result *result;
	struct page_labels *labels;
	uint64_t tick_ns;
	struct intern_table paths;
	struct intern_table entries;
	ARRAY(uint32_t) path;         /* the one being built */
	ARRAY(struct row) rows;       /* of the tick at hand */
	ARRAY(uint32_t) row_of_entry; /* an index into those, unless that is another entry's */
	struct buffer columns[COLUMN_COUNT];
	uint64_t row_count;
	uint64_t last_tick;
	uint64_t last_weights[2];
	uint32_t written_entries;

	/* Of the side at hand. */
	enum side side;
	uint16_t *event_of_type;
	uint32_t *path_of_stack; /* one more; zero until it is needed */
};

static void packer_release(struct packer *self)
{
	intern_release(&self->paths);
	intern_release(&self->entries);
	free(self->path.items);
	free(self->rows.items);
	free(self->row_of_entry.items);
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		buffer_release(&self->columns[i]);
}

/* INTERN_NONE without memory. */
static uint32_t number_path(struct packer *self, const struct profile_stack *stack)
{
	const struct page_labels *labels = self->labels;
	self->path.count = 0;
	bool fits = !stack->truncated || array_append(&self->path, labels->truncated);
	for (size_t i = stack->depth; i-- > 0;) {
		struct label_run run = labels->boxes.of_location[self->side][stack->locations[i]];
		for (size_t j = run.count; j-- > 0;)
			fits = fits && array_append(&self->path, run.labels[j]);
	}
	if (!stack->depth)
		fits = fits &&
		       array_append(&self->path, stack->is_unsampled ? labels->boxes.unsampled : labels->no_stack);
	return fits ? intern(&self->paths, span_of(self->path.items, self->path.count * sizeof(uint32_t)))
		    : INTERN_NONE;
}

static void write_rows(struct packer *self)
{
	for (size_t i = 0; i < self->rows.count; i++) {
		const struct row *row = &self->rows.items[i];
		bool is_new = row->entry == self->written_entries;
		self->written_entries += is_new;
		buffer_sleb(&self->columns[ROW_TICKS], (int64_t)(row->tick - self->last_tick));
		buffer_uleb(&self->columns[ROW_ENTRY], is_new ? 0 : row->entry + UINT64_C(1));
		buffer_uleb(&self->columns[ROW_SAMPLES], row->samples);
		buffer_sleb(&self->columns[ROW_WEIGHT], (int64_t)(row->weight - self->last_weights[row->is_wait]));
		self->last_tick = row->tick;
		self->last_weights[row->is_wait] = row->weight;
	}
	self->row_count += self->rows.count;
	self->rows.count = 0;
}

static struct symv_error *add_row(struct packer *self, struct row row)
{
	if (self->rows.count && row.tick != self->rows.items[0].tick)
		write_rows(self);
	if (row.entry == self->row_of_entry.count && !array_append(&self->row_of_entry, 0))
		return error_no_memory();
	uint32_t *index = &self->row_of_entry.items[row.entry];
	struct row *same = *index < self->rows.count ? &self->rows.items[*index] : NULL;
	/* A wait's weight is also how long it lasts. */
	if (same && same->entry == row.entry && (!row.is_wait || same->weight + row.weight <= self->tick_ns)) {
		same->samples += row.samples;
		same->weight += row.weight;
		return NULL;
	}
	*index = (uint32_t)self->rows.count;
	return array_append(&self->rows, row) ? NULL : error_no_memory();
}

static struct symv_error *add_count(struct packer *self, const struct profile_count *count, uint64_t tick)
{
	uint16_t event = self->event_of_type[count->type];
	if (event == NO_EVENT)
		return NULL;
	const struct event_side *side = &self->result->events.list.items[event].sides[self->side];
	const struct profile_stack *stack = &side->profile->stacks[count->stack];
	uint32_t *path = &self->path_of_stack[count->stack];
	if (!*path && !(*path = number_path(self, stack) + 1))
		return error_no_memory();
	bool is_wait = side->profile->types[count->type].unit == UNIT_WAIT_TIME;
	const struct labels *lines = &self->labels->lines;
	struct entry entry = {
		.kind = (uint32_t)event << 2 | self->side << 1 | is_wait,
		.thread = self->side == SIDE_NEW ? count->thread : 0,
		.path = *path - 1,
		.line = stack->depth ? lines->of_location[self->side]
							 [stack->locations[profile_own_depth(side->profile, count)]]
								 .labels[0]
				     : lines->unsampled,
	};
	if (!lines->list.items[entry.line].file)
		entry.line = lines->unsampled;
	self->labels->is_line_used[entry.line] = true;
	struct row row = { .entry = intern(&self->entries, span_of(&entry, sizeof(entry))),
			   .is_wait = is_wait,
			   .tick = tick,
			   .samples = count->samples,
			   .weight = event_weight(side, count) };
	return row.entry == INTERN_NONE ? error_no_memory() : add_row(self, row);
}

static struct symv_error *add_sample(void *context, const struct profile_sample *sample)
{
	struct packer *self = context;
	const struct profile *profile = self->result->profiles[SIDE_NEW];
	const struct profile_count count = { .type = sample->head.type,
					     .thread = sample->thread,
					     .stack = sample->stack,
					     .samples = !profile->stacks[sample->stack].is_unsampled,
					     .period = sample->head.period };
	uint64_t start_ns = profile->recorded.start_ns;
	return add_count(self, &count, (MAX(sample->head.time_ns, start_ns) - start_ns) / self->tick_ns);
}

/* Two recordings have no time in common, so a comparison has only sums. */
static struct symv_error *add_side(struct packer *self, enum side side)
{
	const struct profile *profile = self->result->profiles[side];
	auto_free uint16_t *event_of_type = malloc((profile->type_count + 1) * sizeof(*event_of_type));
	auto_free uint32_t *path_of_stack = calloc(profile->stack_count + 1, sizeof(*path_of_stack));
	if (!event_of_type || !path_of_stack)
		return error_no_memory();
	for (size_t i = 0; i < profile->type_count; i++)
		event_of_type[i] = NO_EVENT;
	const struct reported_events *events = &self->result->events;
	for (size_t i = 0; i < events->list.count; i++)
		for (size_t j = 0; j < events->list.items[i].sides[side].count_count; j++)
			event_of_type[events->list.items[i].sides[side].counts[j]->type] = (uint16_t)i;
	self->side = side;
	self->event_of_type = event_of_type;
	self->path_of_stack = path_of_stack;
	if (!self->result->profiles[SIDE_BASE])
		return profile->replay(profile, add_sample, self);
	for (size_t i = 0; i < profile->count_count; i++)
		TRY(add_count(self, &profile->counts[i], 0));
	return NULL;
}

static int compare_paths(const void *left, const void *right)
{
	const struct span *a = *(const struct span *const *)left, *b = *(const struct span *const *)right;
	return memcmp(a->data, b->data, MIN(a->size, b->size)) ?: COMPARE(a->size, b->size);
}

/* Sorted, so that each has much in common with the one before. Gives each path's place in that order. */
static void write_paths(struct packer *self, const struct span **sorted, uint32_t *ret_places)
{
	const struct span *paths = self->paths.keys.items;
	size_t count = self->paths.keys.count;
	for (size_t i = 0; i < count; i++)
		sorted[i] = &paths[i];
	array_sort(sorted, count, sizeof(const struct span *), compare_paths);
	for (size_t i = 0; i < count; i++) {
		const uint32_t *boxes = (const uint32_t *)sorted[i]->data;
		size_t length = sorted[i]->size / sizeof(*boxes), shared = 0;
		while (i && shared < MIN(length, sorted[i - 1]->size / sizeof(*boxes)) &&
		       boxes[shared] == ((const uint32_t *)sorted[i - 1]->data)[shared])
			shared++;
		buffer_uleb(&self->columns[PATH_SHARED], shared);
		buffer_uleb(&self->columns[PATH_ADDED], length - shared);
		for (size_t j = shared; j < length; j++)
			buffer_uleb(&self->columns[PATH_BOXES], boxes[j]);
		ret_places[sorted[i] - paths] = (uint32_t)i;
	}
}

static struct symv_error *write_paths_and_entries(struct packer *self)
{
	auto_free const struct span **sorted = calloc(self->paths.keys.count + 1, sizeof(const struct span *));
	auto_free uint32_t *places = calloc(self->paths.keys.count + 1, sizeof(*places));
	if (!sorted || !places)
		return error_no_memory();
	write_paths(self, sorted, places);
	for (size_t i = 0; i < self->entries.keys.count; i++) {
		const struct entry *entry = (const struct entry *)self->entries.keys.items[i].data;
		buffer_uleb(&self->columns[ENTRY_KIND], entry->kind);
		buffer_uleb(&self->columns[ENTRY_THREAD], entry->thread);
		buffer_uleb(&self->columns[ENTRY_PATH], places[entry->path]);
		buffer_uleb(&self->columns[ENTRY_LINE], entry->line);
	}
	return NULL;
}

static struct symv_error *put_columns(struct json *json, const struct packer *self)
{
	scoped(buffer_release) struct buffer plain = { 0 }, packed = { 0 };
	for (size_t i = 0; i < COLUMN_COUNT; i++) {
		TRY(buffer_check(&self->columns[i]));
		buffer_append(&plain, buffer_span(&self->columns[i]));
	}
	TRY(buffer_check(&plain));
	bool packs = plain.size >= LEAST_SIZE_TO_PACK;
	if (packs)
		TRY(gzip_append(&packed, buffer_span(&plain)));
	json_number(json, "tickNs", self->tick_ns);
	json_number(json, "pathCount", self->paths.keys.count);
	json_number(json, "entryCount", self->entries.keys.count);
	json_number(json, "rowCount", self->row_count);
	json_bool(json, "isPacked", packs);
	json_base64(json, "columns", buffer_span(packs ? &packed : &plain));
	return NULL;
}

static uint64_t choose_tick_ns(const struct profile *profile)
{
	uint64_t samples = 0;
	for (size_t i = 0; i < profile->count_count; i++)
		samples += profile->counts[i].samples;
	uint64_t length_ns = profile->last_ns - MIN(profile->recorded.start_ns, profile->last_ns);
	return samples <= EXACT_SAMPLE_LIMIT ? FINEST_TICK_NS
					     : (length_ns / COARSE_TICKS / FINEST_TICK_NS + 1) * FINEST_TICK_NS;
}

struct symv_error *page_put_samples(struct json *json, const struct query_result *result, struct page_labels *labels)
{
	scoped(packer_release) struct packer self = { .result = result,
						      .labels = labels,
						      .tick_ns = choose_tick_ns(result->profiles[SIDE_NEW]) };
	for (enum side side = 0; side < SIDE_COUNT && result->profiles[side]; side++)
		TRY(add_side(&self, side));
	write_rows(&self);
	TRY(write_paths_and_entries(&self));
	return put_columns(json, &self);
}
