#include "base/time.h"
#include "record/checks/page_hashes.h"
#include "record/checks/watched.h"
#include "record/files/jit_files.h"

#define THREAD_LIMIT 8
/* A page that is sampled again waits this long for each of the process's waiting pages, unless it is hot. */
#define WAIT_PER_PAGE_NS (2 * NS_PER_MS)
#define LONGEST_WAIT_NS (500 * NS_PER_MS)
#define HOT_LEAVES 8
/* Generated code can be replaced when it no longer runs, and be listed only as the process exits. */
#define REREAD_PAGES 16
#define REREAD_REPLACED_PAGES 32 /* a JIT mostly reuses the same few */
#define REPLACING_NS NS_PER_SECOND
#define HOTSPOT_TRIES 4
#define LISTED_PAGES_LIMIT 256
#define SWEEP_INTERVAL_NS (80 * NS_PER_MS)
#define SAMPLED_SWEEP_INTERVAL_NS NS_PER_SECOND
#define SWEEP_COST_NS (2 * NS_PER_MS)
#define SWEPT_PAGE_COST_NS (NS_PER_MS / 8)
/* A flush waits this long at most for a verdict. */
#define PATIENCE_NS NS_PER_SECOND

struct symv_error *checks_create(const struct checks_options *options, struct checks **ret)
{
	struct checks *checks = malloc(sizeof(*checks));
	if (!checks)
		return error_no_memory();
	*checks = (struct checks){ .options = *options,
				   .pool = { .name = "symv-check", .thread_limit = THREAD_LIMIT, .hurries = true } };
	*ret = checks;
	return pool_start(&checks->pool);
}

bool checks_wait(struct checks *checks, uint64_t until_ns)
{
	return !checks || pool_wait(&checks->pool, until_ns);
}

void checks_destroy(struct checks *checks)
{
	if (!checks)
		return;
	pool_stop(&checks->pool);
	for (struct reading *reading; (reading = checks->readings); reading_destroy(reading))
		checks->readings = reading->next;
	symv_error_destroy(first_error_take(&checks->failure));
	free(checks->active.items);
	free(checks);
}

static void *out_of_memory(struct checks *checks)
{
	first_error_keep(&checks->failure, error_no_memory());
	return NULL;
}

static struct watched_code *code_of(struct checks *checks, struct process *process)
{
	if (!process->code && (process->code = malloc(sizeof(*process->code))))
		*process->code = (struct watched_code){ .tid = process->pid, .swept_ns = process->started_ns };
	struct watched_code *code = process->code;
	if (code && !code->is_active)
		code->is_active = array_append(&checks->active, process->pid);
	return code && code->is_active ? code : out_of_memory(checks);
}

void checks_end_process(struct checks *checks, struct process *process)
{
	struct watched_code *code = take_ptr(process->code);
	if (!code)
		return;
	for (size_t i = 0; i < code->pages.count; i++) {
		verdicts_send_unchecked(checks, process, &code->pages.items[i]);
		free(code->pages.items[i].copy);
		free(code->pages.items[i].methods.items);
	}
	for (size_t i = 0; code->is_active && i < checks->active.count; i++)
		if (checks->active.items[i] == process->pid)
			checks->active.items[i] = checks->active.items[--checks->active.count];
	checks->copy_count -= code->generated.count;
	map_release(&code->index_of_address);
	free(code->pages.items);
	free(code->waiting.items);
	free(code->generated.items);
	free(code);
}

static struct watched_page *page_at(struct checks *checks, struct watched_code *code, uint64_t address)
{
	uint64_t index = map_get(&code->index_of_address, address);
	if (index != MAP_ABSENT)
		return &code->pages.items[index];
	if (!array_append(&code->pages, (struct watched_page){ .address = address }) ||
	    !map_put(&code->index_of_address, address, code->pages.count - 1))
		return out_of_memory(checks);
	return &code->pages.items[code->pages.count - 1];
}

struct watched_page *watched_page_in(struct checks *checks, struct process *process, const struct code_range *range,
				     uint64_t address)
{
	struct watched_page *page = page_at(checks, process->code, address);
	if (!page || (page->file == range->file && page->mapped_ns == range->mapped_ns))
		return page;
	verdicts_send_unchecked(checks, process, page);
	/* A JIT may make its code writable and executable in turn, all the time. */
	bool stays_generated = page->copy && !range->file && !page->file;
	page->file = range->file;
	page->mapped_ns = range->mapped_ns;
	page->remapped_pages = range->remapped_size / CODE_PAGE_SIZE;
	page->offset = range->offset + (address - range->start);
	page->is_origin_sought &= stays_generated && !range->covers_file;
	page->is_sampled &= stays_generated;
	page->checked_ns = stays_generated ? page->checked_ns : 0;
	page->hash = 0;
	page->is_changed = false;
	return page;
}

static void add_waiting(struct watched_code *code, struct watched_page *page, uint64_t time_ns)
{
	if (!page->waiting_ns && array_append(&code->waiting, (uint32_t)(page - code->pages.items)))
		page->waiting_ns = time_ns;
}

void checks_note_stack(struct checks *checks, struct process *process, const struct sample *sample)
{
	struct watched_code *code = process->exited_ns ? NULL : code_of(checks, process);
	if (!code)
		return;
	code->tid = sample->head.tid;
	code->sampled_ns = sample->head.time_ns;
	const struct code_range *range = NULL;
	uint64_t last = 0;
	for (uint32_t i = 0; i < sample->depth; i++) {
		const struct frame *frame = &sample->frames[i];
		bool returns = frame->flags & FRAME_RETURN_ADDRESS;
		uint64_t address = (frame->value - returns) & -CODE_PAGE_SIZE;
		if (frame->kind != FRAME_USER || address == last)
			continue;
		if (!range || address < range->start || address >= range->end)
			range = code_ranges_find(&process->ranges, address);
		struct watched_page *page = range ? watched_page_in(checks, process, range, address) : NULL;
		last = address;
		if (!page)
			continue;
		page->is_sampled = true;
		page->leaves += !returns;
		if (sample->head.time_ns > page->checked_ns || (!page->file && !page->is_origin_sought))
			add_waiting(code, page, sample->head.time_ns);
	}
}

void checks_note_listed(struct checks *checks, struct process *process, uint64_t start, uint64_t size)
{
	const struct code_range *range = code_ranges_find(&process->ranges, start);
	struct watched_code *code = range && range->file ? NULL : code_of(checks, process);
	uint64_t count = (start % CODE_PAGE_SIZE + size - 1) / CODE_PAGE_SIZE + 1, now_ns = monotonic_ns();
	for (uint64_t i = 0; code && i < MIN(count, (uint64_t)LISTED_PAGES_LIMIT); i++) {
		struct watched_page *page = page_at(checks, code, (start & -CODE_PAGE_SIZE) + i * CODE_PAGE_SIZE);
		code->is_listed = true;
		if (!page)
			return;
		page->leaves = HOT_LEAVES;
		add_waiting(code, page, now_ns);
	}
}

void checks_note_new_map(struct checks *checks, struct process *process)
{
	if (process->code && code_of(checks, process))
		process->code->is_hurried = true;
}

void checks_take_over(struct checks *checks, struct process *process, const struct process *before)
{
	const struct watched_code *known = before->code;
	struct watched_code *code = known && known->generated.count ? code_of(checks, process) : NULL;
	for (size_t i = 0; code && i < known->generated.count; i++) {
		const struct watched_page *old = &known->pages.items[known->generated.items[i]];
		struct watched_page *page = page_at(checks, code, old->address);
		auto_free uint8_t *copy = malloc(CODE_PAGE_SIZE);
		if (!page || !copy || !array_append(&code->generated, (uint32_t)(page - code->pages.items))) {
			out_of_memory(checks);
			return;
		}
		page->copy = memcpy(take_ptr(copy), old->copy, CODE_PAGE_SIZE);
		page->copied_ns = old->copied_ns;
		page->listed_size = old->listed_size;
		page->is_sampled = old->is_sampled;
		checks->copy_count++;
		for (size_t j = 0; j < old->methods.count; j++)
			if (!array_append(&page->methods, old->methods.items[j]))
				out_of_memory(checks);
	}
}

bool checks_are_denied(const struct process *process)
{
	return process->code && process->code->is_denied;
}

bool checks_are_pressing(const struct checks *checks)
{
	return checks && checks->replaced_ns && monotonic_ns() < checks->replaced_ns + REPLACING_NS;
}

/* What one call of checks_start() goes by, and finds. */
struct round {
	uint64_t now_ns;
	uint64_t reached_ns;
	bool is_last;
	uint64_t oldest_ns; /* of the samples that are still to be judged */
};

static bool is_hashing(const struct process *process)
{
	for (size_t i = 0; i < process->ranges.count; i++)
		if (process->ranges.items[i].file && !process->ranges.items[i].file->is_hashed)
			return true;
	for (size_t i = 0; i < process->covered.count; i++)
		if (!process->covered.items[i].file->is_hashed)
			return true;
	return false;
}

static void add_page(const struct process *process, struct reading *reading, struct watched_page *page,
		     const struct code_range *range)
{
	struct read_page read = { .address = page->address, .range = *range, .hash = page->hash };
	read.may_be_copy = !range->file && page->is_sampled && !page->is_origin_sought && !is_hashing(process);
	read.method_start = page->methods.count ? page->methods.items[0].start : 0;
	if (array_append(&reading->pages, read))
		page->is_origin_sought |= read.may_be_copy;
}

/* False if the page has to go on waiting. */
static bool take_page(struct checks *checks, struct process *process, const struct round *round, uint32_t index,
		      struct reading *reading)
{
	struct watched_code *code = process->code;
	uint64_t address = code->pages.items[index].address;
	const struct code_range *range = code_ranges_find(&process->ranges, address);
	/* A line can be read before the journal has reached its mapping. */
	if (!range)
		return code->pages.items[index].waiting_ns <= round->reached_ns;
	struct watched_page *page = watched_page_in(checks, process, range, address);
	if (range->file && !range->file->is_hashed)
		return false;
	if (range->file && (!range->file->hashes || !page->is_sampled))
		return true;
	uint64_t wait_ns = MIN(code->waiting.count * WAIT_PER_PAGE_NS, LONGEST_WAIT_NS);
	bool is_pressing = round->is_last || code->is_hurried || page->leaves >= HOT_LEAVES || page->has_been_changed;
	if (!is_pressing && page->checked_ns && round->now_ns < page->checked_ns + wait_ns)
		return false;
	add_page(process, reading, page, range);
	code->reading_ns = MIN(code->reading_ns, page->waiting_ns);
	return true;
}

static void take_waiting(struct checks *checks, struct process *process, const struct round *round,
			 struct reading *reading)
{
	struct watched_code *code = process->code;
	size_t kept = 0;
	for (size_t i = 0; i < code->waiting.count; i++) {
		uint32_t index = code->waiting.items[i];
		if (take_page(checks, process, round, index, reading))
			code->pages.items[index].waiting_ns = code->pages.items[index].leaves = 0;
		else
			code->waiting.items[kept++] = index;
	}
	code->waiting.count = kept;
}

static bool reread(const struct process *process, struct reading *reading, struct watched_page *page)
{
	if (!page->is_sampled || page->waiting_ns)
		return false;
	const struct code_range *range = code_ranges_find(&process->ranges, page->address);
	if (!range || range->file)
		return false;
	add_page(process, reading, page, range);
	return true;
}

static void take_generated(struct process *process, const struct round *round, struct reading *reading)
{
	struct watched_code *code = process->code;
	size_t count = code->generated.count;
	bool takes_all = code->is_hurried || round->is_last;
	bool is_replacing = !code->is_listed && round->now_ns < code->replaced_ns + REPLACING_NS;
	for (size_t i = 0, wanted = REREAD_REPLACED_PAGES; is_replacing && !takes_all && wanted && i < count; i++) {
		struct watched_page *page =
			&code->pages.items[code->generated.items[(code->next_generated + i) % count]];
		wanted -= page->has_been_changed && reread(process, reading, page);
	}
	size_t wanted = takes_all ? count : code->is_listed ? REREAD_PAGES / 4 : REREAD_PAGES;
	for (size_t i = 0; wanted && i < count; i++)
		wanted -= reread(process, reading,
				 &code->pages.items[code->generated.items[code->next_generated++ % count]]);
}

static bool copy_ranges(const struct process *process, struct reading *reading)
{
	bool are_needed = reading->sweep;
	for (size_t i = 0; i < reading->pages.count; i++)
		are_needed |= reading->pages.items[i].may_be_copy;
	reading->mapped_count = are_needed ? process->ranges.count : 0;
	for (size_t i = 0; are_needed && i < process->ranges.count + process->covered.count; i++)
		if (!array_append(&reading->ranges, i < process->ranges.count
							    ? process->ranges.items[i]
							    : process->covered.items[i - process->ranges.count]))
			return false;
	return true;
}

/* A JVM has its tables ready by the time that it generates code. A thread's exit can spoil a try. */
static void seek_jvm(const struct process *process, struct reading *reading)
{
	bool has_generated = reading->sweep == SWEEP_RESIDENT && process->jit;
	for (size_t i = 0; i < reading->pages.count; i++)
		has_generated |= !reading->pages.items[i].range.file;
	struct watched_code *code = process->code;
	reading->hotspot = code->hotspot;
	if (!has_generated || code->hotspot.compile_id_at || code->hotspot_tries == HOTSPOT_TRIES)
		return;
	for (size_t i = 0; i < process->ranges.count && !reading->jvm.file; i++)
		if (hotspot_is_library(&process->ranges.items[i]))
			reading->jvm = process->ranges.items[i];
	if (reading->jvm.file)
		code->hotspot_tries++;
}

static void start_reading(struct checks *checks, struct process *process, const struct round *round, enum sweep sweep)
{
	struct watched_code *code = process->code;
	scoped(reading_destroy_scoped) struct reading *reading = malloc(sizeof(*reading));
	if (!reading)
		return;
	*reading = (struct reading){
		.job.run = reading_run,
		.next = checks->readings,
		.procfs = checks->options.procfs,
		.pid = process->pid,
		.tid = code->tid,
		.serial = process->serial,
		.listed_size = jit_files_listed_size(process),
		.sweep = sweep,
	};
	code->reading_ns = round->now_ns;
	take_generated(process, round, reading);
	take_waiting(checks, process, round, reading);
	code->is_hurried = false;
	if ((!reading->pages.count && !sweep) || !copy_ranges(process, reading))
		return;
	seek_jvm(process, reading);
	code->is_being_read = true;
	checks->readings = take_ptr(reading);
	pool_submit(&checks->pool, &checks->readings->job);
}

static uint64_t cpu_time_of(uint32_t pid)
{
	clockid_t clock;
	struct timespec time;
	if (clock_getcpuclockid((pid_t)pid, &clock) || clock_gettime(clock, &time))
		return 0;
	return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

/* For the addresses that other tools took, and that no sample of ours points to. */
static void start_sweeps(struct checks *checks, const struct round *round)
{
	const struct process_table *processes = checks->options.processes;
	bool has_samples = checks->options.has_samples;
	uint64_t interval_ns = has_samples ? SAMPLED_SWEEP_INTERVAL_NS : SWEEP_INTERVAL_NS;
	checks->sweep_ns = MAX(checks->sweep_ns, round->now_ns - SWEEP_INTERVAL_NS);
	for (size_t i = 0; i < processes->process_of_pid.capacity && checks->sweep_ns <= round->now_ns; i++) {
		struct process *process =
			process_table_slot(processes, checks->sweep_slot++ % processes->process_of_pid.capacity);
		if (!process || process->exited_ns || (!process->code && (has_samples || !code_of(checks, process))))
			continue;
		struct watched_code *code = process->code;
		if (code->is_being_read || round->now_ns < code->swept_ns + interval_ns || is_hashing(process))
			continue;
		uint64_t cpu_ns = has_samples ? code->sampled_ns : cpu_time_of(process->pid);
		code->swept_ns = round->now_ns;
		if (cpu_ns == code->swept_cpu_ns)
			continue;
		code->swept_cpu_ns = cpu_ns;
		checks->sweep_ns += has_samples ? interval_ns / 4 : SWEEP_COST_NS;
		start_reading(checks, process, round, has_samples ? SWEEP_WRITTEN : SWEEP_RESIDENT);
	}
}

/* False if it has nothing more to read until it is sampled again. */
static bool tend(struct checks *checks, struct process *process, struct round *round)
{
	struct watched_code *code = process->code;
	bool is_running = round->now_ns < code->sampled_ns + LONGEST_WAIT_NS;
	bool rereads = code->generated.count && (is_running || code->is_hurried);
	if (!code->is_being_read && (code->waiting.count || rereads))
		start_reading(checks, process, round, SWEEP_NONE);
	if (code->is_being_read)
		round->oldest_ns = MIN(round->oldest_ns, code->reading_ns);
	if (code->waiting.count)
		round->oldest_ns = MIN(round->oldest_ns, code->pages.items[code->waiting.items[0]].waiting_ns);
	return code->is_being_read || code->waiting.count || rereads;
}

uint64_t checks_start(struct checks *checks, uint64_t reached_ns, bool is_last)
{
	struct round round = { .now_ns = monotonic_ns(), .reached_ns = reached_ns, .is_last = is_last };
	round.oldest_ns = checks->options.has_samples ? round.now_ns : round.now_ns - 3 * SWEEP_INTERVAL_NS;
	pool_tend(&checks->pool);
	start_sweeps(checks, &round);
	size_t kept = 0;
	for (size_t i = 0; i < checks->active.count; i++) {
		struct process *process = process_table_find(checks->options.processes, checks->active.items[i]);
		process->code->is_active = tend(checks, process, &round);
		if (process->code->is_active)
			checks->active.items[kept++] = process->pid;
	}
	checks->active.count = kept;
	return MAX(round.oldest_ns - 1, round.now_ns - MIN(round.now_ns, PATIENCE_NS));
}

struct symv_error *checks_settle(struct checks *checks, uint64_t time_ns)
{
	for (struct reading **link = &checks->readings, *reading; (reading = *link);) {
		uint64_t ended_ns = reading->ended_ns;
		if (!ended_ns || ended_ns > time_ns) {
			link = &reading->next;
			continue;
		}
		*link = reading->next;
		struct process *process = process_table_find(checks->options.processes, reading->pid);
		if (process && process->code) {
			process->code->is_being_read = false;
			if (process->serial == reading->serial)
				verdicts_send(checks, process, reading);
		}
		if (reading->sweep == SWEEP_RESIDENT)
			checks->sweep_ns += reading->pages.count * SWEPT_PAGE_COST_NS;
		reading_destroy(reading);
	}
	return checks->failure.failed ? first_error_take(&checks->failure) : NULL;
}
