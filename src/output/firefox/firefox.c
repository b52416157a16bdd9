/* A profile for the Firefox Profiler, with a track for each thread and event. */
#include "base/containers/sort.h"
#include "base/io/text.h"
#include "output/firefox/tables.h"
#include "output/gzip.h"
#include "output/output.h"

enum {
	GECKO_VERSION = 27,
	PROCESSED_VERSION = 47,
	DIGITS = 15,
	/* The viewer takes a sample for a moment, so a wait is cut into pieces of at most this part of the recording.
	 */
	WAIT_PIECES = 500,
};

#define NS_PER_MILLISECOND 1e6

struct track_sample {
	uint64_t time_ns;
	uint64_t weight;
	uint32_t stack;
	bool is_wait;
};

struct track {
	const struct event_side *event;
	uint32_t thread;
	ARRAY(struct track_sample) samples;
};

struct firefox {
	const struct query_result *result;
	const struct profile *profile;
	struct labels labels;
	struct map event_of_type;
	struct map track_numbers; /* by event and thread */
	ARRAY(struct track) tracks;
	struct map pid_uses;
	struct map tid_uses;
	struct map process_serials;
	struct buffer whole; /* when it is to be compressed */
	struct buffer name;
};

static void firefox_release(struct firefox *firefox)
{
	labels_release(&firefox->labels);
	map_release(&firefox->event_of_type);
	map_release(&firefox->track_numbers);
	for (size_t i = 0; i < firefox->tracks.count; i++)
		free(firefox->tracks.items[i].samples.items);
	free(firefox->tracks.items);
	map_release(&firefox->pid_uses);
	map_release(&firefox->tid_uses);
	map_release(&firefox->process_serials);
	buffer_release(&firefox->whole);
	buffer_release(&firefox->name);
}

/* NULL without memory. */
static struct track *find_track(struct firefox *firefox, uint64_t event, uint32_t thread)
{
	uint64_t key = event << 32 | thread;
	uint64_t number = map_get(&firefox->track_numbers, key);
	if (number != MAP_ABSENT)
		return &firefox->tracks.items[number];
	const struct track track = { .event = &firefox->result->events.list.items[event].sides[SIDE_NEW],
				     .thread = thread };
	if (!map_put(&firefox->track_numbers, key, firefox->tracks.count) || !array_append(&firefox->tracks, track))
		return NULL;
	return &firefox->tracks.items[firefox->tracks.count - 1];
}

static struct symv_error *add_sample(void *context, const struct profile_sample *sample)
{
	struct firefox *firefox = context;
	const struct profile *profile = firefox->profile;
	uint64_t event = map_get(&firefox->event_of_type, sample->head.type);
	if (event == MAP_ABSENT)
		return NULL;
	struct track *track = find_track(firefox, event, sample->thread);
	if (!track)
		return error_no_memory();
	struct track_sample piece = { .time_ns = sample->head.time_ns,
				      .stack = sample->stack,
				      .is_wait = profile->types[sample->head.type].unit == UNIT_WAIT_TIME };
	uint64_t left = track->event->period ? sample->head.period : 1;
	uint64_t longest = piece.is_wait
				   ? MAX(profile->recorded.end_ns - profile->recorded.start_ns, left) / WAIT_PIECES + 1
				   : left;
	for (; left; left -= piece.weight, piece.time_ns += piece.weight) {
		piece.weight = MIN(left, longest);
		if (!array_append(&track->samples, piece))
			return error_no_memory();
	}
	return NULL;
}

static struct symv_error *gather_tracks(struct firefox *firefox)
{
	const struct reported_events *events = &firefox->result->events;
	for (size_t i = 0; i < events->list.count; i++) {
		const struct event_side *event = &events->list.items[i].sides[SIDE_NEW];
		for (size_t j = 0; j < event->count_count; j++) {
			if (!map_put(&firefox->event_of_type, event->counts[j]->type, i))
				return error_no_memory();
		}
	}
	return firefox->profile->replay(firefox->profile, add_sample, firefox);
}

static void put_time(struct json *json, const char *key, const struct profile *profile, uint64_t time_ns)
{
	json_real(json, key, (double)(time_ns - MIN(time_ns, profile->recorded.start_ns)) / NS_PER_MILLISECOND, DIGITS);
}

static void put_empty_table(struct json *json, const char *key, const char *const *columns)
{
	json_begin_object(json, key);
	json_number(json, "length", 0);
	for (; *columns; columns++) {
		json_begin_array(json, *columns);
		json_end_array(json);
	}
	json_end_object(json);
}

/* Weights are samples where all are even, and otherwise milliseconds or events. */
static void put_samples(struct json *json, const struct track *track, const struct keyed *order,
			struct firefox_tables *tables)
{
	const struct track_sample *samples = track->samples.items;
	bool in_milliseconds = event_is_timed(track->event) && !track->event->even_period;
	double unit = in_milliseconds ? NS_PER_MILLISECOND : (double)MAX(track->event->even_period, 1);
	json_begin_object(json, "samples");
	json_number(json, "length", track->samples.count);
	json_known_string(json, "weightType", in_milliseconds ? "tracing-ms" : "samples");
	json_begin_array(json, "stack");
	for (size_t i = 0; i < track->samples.count; i++)
		json_number(json, NULL,
			    firefox_tables_add_stack(tables, samples[order[i].value].stack,
						     samples[order[i].value].is_wait));
	json_end_array(json);
	json_begin_array(json, "time");
	for (size_t i = 0; i < track->samples.count; i++)
		put_time(json, NULL, tables->profile, order[i].key);
	json_end_array(json);
	json_begin_array(json, "weight");
	for (size_t i = 0; i < track->samples.count; i++)
		json_real(json, NULL, (double)samples[order[i].value].weight / unit, DIGITS);
	json_end_array(json);
	json_end_object(json);
}

/* How many times the ID was taken before. MAP_ABSENT without memory. */
static uint64_t take_id(struct map *uses, uint32_t id)
{
	uint64_t earlier = map_get(uses, id);
	earlier = earlier == MAP_ABSENT ? 0 : earlier;
	return map_put(uses, id, earlier + 1) ? earlier : MAP_ABSENT;
}

/* The viewer merges what has one ID, so a process after an exec, or a thread's second track, gets "ID.1". */
static void put_id(struct json *json, const char *key, struct buffer *text, uint32_t id, uint64_t serial)
{
	text->size = 0;
	format_decimal(text, id);
	if (serial) {
		buffer_u8(text, '.');
		format_decimal(text, serial);
	}
	json_text(json, key, buffer_span(text));
	json->out->failed |= text->failed || serial == MAP_ABSENT;
}

static void put_identity(struct json *json, struct firefox *firefox, const struct track *track)
{
	const struct profile_thread *thread = &firefox->profile->threads[track->thread];
	const struct profile_process *process = &firefox->profile->processes[thread->process];
	uint64_t process_serial = map_get(&firefox->process_serials, thread->process);
	if (process_serial == MAP_ABSENT) {
		process_serial = take_id(&firefox->pid_uses, process->pid);
		json->out->failed |= process_serial == MAP_ABSENT ||
				     !map_put(&firefox->process_serials, thread->process, process_serial);
	}
	put_id(json, "pid", &firefox->name, process->pid, process_serial);
	uint64_t thread_serial = take_id(&firefox->tid_uses, thread->tid);
	if (thread_serial)
		put_id(json, "tid", &firefox->name, thread->tid, thread_serial);
	else
		json_number(json, "tid", thread->tid);
	firefox->name.size = 0;
	buffer_text(&firefox->name, thread->comm[0] ? thread->comm : "[unknown]");
	if (firefox->result->events.list.count > 1)
		buffer_printf(&firefox->name, " (%s)", track->event->type->name);
	json_shown_name(json, "name", buffer_string(&firefox->name));
	json_shown_name(json, "processName", process->comm);
	json_bool(json, "isMainThread",
		  thread->tid == process->pid &&
			  track->event == &firefox->result->events.list.items[0].sides[SIDE_NEW]);
}

static struct symv_error *put_track(struct json *json, struct firefox *firefox, const struct track *track)
{
	scoped(firefox_tables_release) struct firefox_tables tables = { .profile = firefox->profile,
									.labels = &firefox->labels };
	auto_free struct keyed *order = calloc(track->samples.count + 1, sizeof(*order));
	for (size_t i = 0; order && i < track->samples.count; i++)
		order[i] = (struct keyed){ track->samples.items[i].time_ns, i };
	if (!order || !sort_keyed(order, track->samples.count))
		return error_no_memory();
	json_begin_object(json, NULL);
	put_identity(json, firefox, track);
	json_known_string(json, "processType", "default");
	json_number(json, "processStartupTime", 0);
	json_null(json, "processShutdownTime");
	json_number(json, "registerTime", 0);
	json_null(json, "unregisterTime");
	json_copy(json, "pausedRanges", span_of_string("[]"));
	put_empty_table(json, "markers",
			(const char *[]){ "data", "name", "startTime", "endTime", "phase", "category", NULL });
	put_empty_table(json, "nativeSymbols", (const char *[]){ "libIndex", "address", "name", "functionSize", NULL });
	put_samples(json, track, order, &tables);
	if (tables.failed)
		return error_no_memory();
	firefox_tables_put(json, &tables);
	json_end_object(json);
	return buffer_check(&firefox->name);
}

static void put_categories(struct json *json)
{
	static const char *const categories[CATEGORY_COUNT][2] = {
		[CATEGORY_OTHER] = { "Other", "grey" },     [CATEGORY_USER] = { "User", "yellow" },
		[CATEGORY_KERNEL] = { "Kernel", "orange" }, [CATEGORY_UNNAMED] = { "Unnamed", "brown" },
		[CATEGORY_WAITING] = { "Waiting", "blue" },
	};
	json_begin_array(json, "categories");
	for (size_t i = 0; i < CATEGORY_COUNT; i++) {
		json_begin_object(json, NULL);
		json_known_string(json, "name", categories[i][0]);
		json_known_string(json, "color", categories[i][1]);
		json_begin_array(json, "subcategories");
		json_known_string(json, NULL, "Other");
		json_end_array(json);
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_meta(struct json *json, const struct query_result *result)
{
	const struct recording *recording = result->profiles[SIDE_NEW]->recordings[0];
	const struct event_side *event =
		result->events.list.count ? &result->events.list.items[0].sides[SIDE_NEW] : NULL;
	bool has_interval = event && event_is_timed(event) && event->even_period;
	json_begin_object(json, "meta");
	json_number(json, "version", GECKO_VERSION);
	json_number(json, "preprocessedProfileVersion", PROCESSED_VERSION);
	json_shown_name(json, "product", path_basename(recording->name));
	json_known_string(json, "importedFrom", "symvault");
	json_real(json, "interval", has_interval ? (double)event->even_period / NS_PER_MILLISECOND : 1, DIGITS);
	json_number(json, "startTime", recording->start_date_s * 1000);
	json_number(json, "processType", 0);
	json_number(json, "stackwalk", 1);
	json_bool(json, "symbolicated", true);
	json_bool(json, "symbolicationNotSupported", true);
	json_bool(json, "usesOnlyOneStackType", true);
	json_bool(json, "sourceCodeIsNotOnSearchfox", true);
	json_copy(json, "markerSchema", span_of_string("[]"));
	put_categories(json);
	json_end_object(json);
}

struct symv_error *output_firefox(const struct output_request *request, struct writer *writer)
{
	scoped(firefox_release) struct firefox firefox = { .result = request->result,
							   .profile = request->result->profiles[SIDE_NEW] };
	TRY(labels_build(request->result, LABEL_BY_OBJECT, &firefox.labels));
	TRY(gather_tracks(&firefox));
	struct json json = json_begin_line(request->gzipped ? &firefox.whole : &writer->out);
	put_meta(&json, request->result);
	json_copy(&json, "libs", span_of_string("[]"));
	json_begin_array(&json, "threads");
	for (size_t i = 0; i < firefox.tracks.count; i++) {
		TRY(put_track(&json, &firefox, &firefox.tracks.items[i]));
		TRY(writer_pace(writer));
	}
	json_end_array(&json);
	json_end_line(&json);
	TRY(buffer_check(json.out));
	return request->gzipped ? gzip_append(&writer->out, buffer_span(&firefox.whole)) : NULL;
}
