#include "kernel/watch/watcher.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/threads/thread.h"
#include "base/time.h"
#include "kernel/watch/code_tracker.h"
#include "kernel/watch/feed.h"
#include "kernel/watch/kallsyms_thread.h"
#include "kernel/watch/module_tracker.h"
#include "perf/clock_bridge.h"
#include "proc/mounts.h"

#define CHECK_INTERVAL_NS NS_PER_SECOND
#define PASSES_AFTER_STOP 6

struct kernel_watcher {
	struct kernel_output output;
	struct kernel_feed *feed; /* NULL without the privilege */
	bool follows_modules;
	int tracefs;
	int wake_fd;
	struct kallsyms_thread *reader;
	pthread_t thread;
	bool running;
	_Atomic uint64_t stop_ns;
	_Atomic uint64_t attended_ns; /* every unmapping and gap up to then was sent */

	pthread_mutex_t lock; /* held by the thread whenever it is not waiting; guards the rest */
	uint64_t heard_ns;    /* when the feed was last seen to cover every CPU */
	uint64_t since_ns;    /* no change was lost after this; zero if none ever was */
	struct bpf_reader bpf;
	struct code_inventory inventory; /* holds the changes back until it is known what they change */
	bool taking_inventory;
	struct code_tracker code;
	struct module_tracker modules;
	bool has_core;
	bool cannot_read;
	unsigned int passes_after_stop;
	struct symv_error *failure;
};

static struct symv_error *begin_inventory(struct kernel_watcher *watcher)
{
	watcher->taking_inventory = true;
	watcher->inventory.watched = watcher->feed != NULL;
	return code_inventory_list_programs(&watcher->inventory, &watcher->bpf);
}

static struct symv_error *end_inventory(struct kernel_watcher *watcher)
{
	const struct code_inventory *inventory = &watcher->inventory;
	auto_array struct code_symbols symbols = { 0 };
	TRY(code_inventory_symbols_before(inventory, &symbols));
	TRY(code_tracker_begin(&watcher->code, &symbols, watcher->since_ns));
	for (size_t i = 0; i < inventory->changes.count; i++)
		TRY(code_tracker_apply(&watcher->code, &inventory->changes.items[i]));
	if (watcher->since_ns == 0)
		TRY(kernel_output_inventory_notes(&watcher->output, inventory));
	code_inventory_release(&watcher->inventory);
	watcher->taking_inventory = false;
	return NULL;
}

static struct symv_error *recover(struct kernel_watcher *watcher, const struct kernel_change *loss)
{
	if (loss->end_ns < watcher->since_ns)
		return NULL;
	if (watcher->taking_inventory)
		TRY(end_inventory(watcher));
	TRY(code_tracker_look_again(&watcher->code, true));
	TRY(code_tracker_confirm_code(&watcher->code, loss->time_ns));
	code_tracker_release(&watcher->code);
	struct event gap = { .kind = EVENT_GAP,
			     .time_ns = loss->time_ns,
			     .gap = { loss->end_ns, .scope = GAP_KERNEL } };
	TRY(event_emit(watcher->output.sink, &gap));
	watcher->since_ns = loss->end_ns + 1;
	TRY(begin_inventory(watcher));
	return module_tracker_scan(&watcher->modules, loss->time_ns, watcher->since_ns);
}

static struct symv_error *attend_to(struct kernel_watcher *watcher, struct kernel_change *change)
{
	if (change->kind == CHANGE_LOST)
		return recover(watcher, change);
	if (change->time_ns < watcher->since_ns)
		return NULL;
	if (change->kind == CHANGE_MODULE_LOADED && watcher->stop_ns && change->time_ns > watcher->stop_ns)
		return NULL;
	if (change->kind == CHANGE_MODULE_LOADED || change->kind == CHANGE_MODULE_FREED)
		return module_tracker_apply(&watcher->modules, change);
	if (change->kind == CHANGE_PROGRAM_LOADED)
		TRY(bpf_read_program(&watcher->bpf, change->program_id, &change->functions));
	return watcher->taking_inventory ? code_inventory_add_change(&watcher->inventory, change)
					 : code_tracker_apply(&watcher->code, change);
}

static struct symv_error *add_pass(struct kernel_watcher *watcher, const struct kallsyms_pass *pass)
{
	watcher->passes_after_stop += watcher->stop_ns != 0;
	TRY(module_tracker_add_pass(&watcher->modules, pass));
	if (watcher->taking_inventory && pass->time_ns >= watcher->since_ns) {
		TRY(code_inventory_add_pass(&watcher->inventory, pass));
		if (code_inventory_is_done(&watcher->inventory))
			TRY(end_inventory(watcher));
	}
	return NULL;
}

static struct symv_error *add_core(struct kernel_watcher *watcher, const struct kallsyms_pass *pass)
{
	watcher->has_core = true;
	auto_blob struct blob *lines = NULL;
	TRY(kallsyms_pass_core(pass, &lines));
	return kernel_output_core(&watcher->output, lines);
}

static struct symv_error *take_pass(struct kernel_watcher *watcher, struct kallsyms_pass *ret)
{
	struct symv_error *err = kallsyms_thread_take(watcher->reader, ret);
	if (!err || watcher->output.copy_code)
		return err;
	kallsyms_pass_release(ret);
	watcher->cannot_read = true;
	return kernel_output_excuse(&watcher->output, KERNEL_HAS_NO_NAMES, err);
}

static bool wants_pass(const struct kernel_watcher *watcher)
{
	if (watcher->cannot_read || watcher->passes_after_stop >= PASSES_AFTER_STOP)
		return false;
	return !watcher->has_core || watcher->taking_inventory || module_tracker_wants_pass(&watcher->modules);
}

static struct symv_error *attend(struct kernel_watcher *watcher)
{
	/* The pass is taken first, so that the changes reach at least to its end. */
	scoped(kallsyms_pass_release) struct kallsyms_pass pass;
	TRY(take_pass(watcher, &pass));
	uint64_t now_ns = monotonic_ns();
	scoped(kernel_changes_release) struct kernel_changes changes = { 0 };
	TRY(kernel_feed_take(watcher->feed, now_ns, &changes));
	for (size_t i = 0; i < changes.count; i++) {
		if (changes.items[i].kind == CHANGE_MODULE_LOADED)
			kallsyms_thread_request(watcher->reader);
		TRY(attend_to(watcher, &changes.items[i]));
	}
	if (pass.text)
		TRY(add_pass(watcher, &pass));
	TRY(module_tracker_settle(&watcher->modules, now_ns));
	if (pass.text && !watcher->has_core)
		TRY(add_core(watcher, &pass));
	if (wants_pass(watcher))
		kallsyms_thread_request(watcher->reader);
	else if (watcher->taking_inventory)
		TRY(end_inventory(watcher));
	TRY(code_tracker_look_again(&watcher->code, false));
	watcher->attended_ns = now_ns;
	return code_tracker_confirm_code(&watcher->code, now_ns);
}

static void wait_until(struct kernel_watcher *watcher, uint64_t due_ns)
{
	due_ns = watcher->code.has_unconfirmed_code ? 0 : MIN(due_ns, module_tracker_due_ns(&watcher->modules));
	due_ns = MIN(due_ns, watcher->code.look_again_ns ?: UINT64_MAX);
	uint64_t now_ns = monotonic_ns();
	int timeout_ms = due_ns == UINT64_MAX ? -1 : due_ns <= now_ns ? 0 : (int)((due_ns - now_ns) / NS_PER_MS + 1);
	pthread_mutex_unlock(&watcher->lock);
	kernel_feed_wait(watcher->feed, watcher->wake_fd, timeout_ms);
	pthread_mutex_lock(&watcher->lock);
	eventfd_read(watcher->wake_fd, &(eventfd_t){ 0 });
}

static struct symv_error *compare_clocks(struct kernel_watcher *watcher, struct clock_bridge *bridge)
{
	/* The tool beside us may have mounted it by now. */
	if (watcher->tracefs < 0)
		watcher->tracefs = live_open_tracefs(false);
	return clock_bridge_compare(bridge, watcher->tracefs, watcher->output.sink);
}

/* Replaces a feed that misses a CPU. If that fails, as it may while CPUs still come and go, the next call tries again.
 */
static struct symv_error *check_cpus(struct kernel_watcher *watcher)
{
	uint64_t now_ns = monotonic_ns();
	if (!watcher->feed || !kernel_feed_misses_cpus(watcher->feed)) {
		watcher->heard_ns = now_ns;
		return NULL;
	}
	auto_kernel_feed struct kernel_feed *feed = NULL;
	auto_error struct symv_error *failure = kernel_feed_create(&feed);
	if (!failure && watcher->follows_modules)
		failure = kernel_feed_follow_modules(feed, watcher->tracefs);
	if (failure)
		return NULL;
	struct kernel_change loss = { CHANGE_LOST, MIN(watcher->heard_ns, watcher->attended_ns), monotonic_ns() };
	kernel_feed_destroy(watcher->feed);
	watcher->feed = take_ptr(feed);
	watcher->heard_ns = loss.end_ns;
	TRY(recover(watcher, &loss));
	kallsyms_thread_request(watcher->reader);
	return NULL;
}

static struct symv_error *finish(struct kernel_watcher *watcher)
{
	TRY(code_tracker_look_again(&watcher->code, true));
	TRY(code_tracker_refresh_code(&watcher->code));
	TRY(attend(watcher));
	TRY(module_tracker_finish(&watcher->modules, watcher->stop_ns));
	if (watcher->taking_inventory)
		TRY(end_inventory(watcher));
	TRY(code_tracker_look_again(&watcher->code, true));
	if (!watcher->feed || watcher->heard_ns >= watcher->stop_ns || !kernel_feed_misses_cpus(watcher->feed))
		return NULL;
	struct event gap = { .kind = EVENT_GAP,
			     .time_ns = watcher->heard_ns,
			     .gap = { watcher->stop_ns, .scope = GAP_KERNEL } };
	return event_emit(watcher->output.sink, &gap);
}

static struct symv_error *watch(struct kernel_watcher *watcher)
{
	TRY(begin_inventory(watcher));
	TRY(module_tracker_scan(&watcher->modules, 0, 0));
	scoped(clock_bridge_release) struct clock_bridge bridge;
	clock_bridge_init(&bridge);
	for (uint64_t checks_due_ns = 0;; wait_until(watcher, checks_due_ns)) {
		bool stopping = watcher->stop_ns != 0;
		TRY(attend(watcher));
		if (stopping && !wants_pass(watcher))
			break;
		if (monotonic_ns() >= checks_due_ns) {
			TRY(compare_clocks(watcher, &bridge));
			TRY(check_cpus(watcher));
			checks_due_ns = monotonic_ns() + CHECK_INTERVAL_NS;
		}
	}
	TRY(compare_clocks(watcher, &bridge));
	return finish(watcher);
}

static void *run(void *context)
{
	struct kernel_watcher *watcher = context;
	/* A BPF program's lines go with it. */
	thread_hurry();
	hold_lock(&watcher->lock);
	watcher->failure = watch(watcher);
	return NULL;
}

static struct symv_error *open_feed(struct kernel_watcher *watcher)
{
	const struct kernel_output *output = &watcher->output;
	TRY(kernel_output_excuse(output,
				 "changes to BPF programs and modules are not followed, so their names have "
				 "snapshot evidence",
				 kernel_feed_create(&watcher->feed)));
	if (!watcher->feed || !live_has_modules())
		return NULL;
	watcher->tracefs = live_open_tracefs(true);
	struct symv_error *err = kernel_feed_follow_modules(watcher->feed, watcher->tracefs);
	watcher->follows_modules = !err;
	return kernel_output_excuse(output,
				    "changes to modules are not followed, so their names have snapshot evidence", err);
}

static enum symv_evidence evidence_if(bool followed)
{
	return followed ? SYMV_EVIDENCE_CAPTURED : SYMV_EVIDENCE_SNAPSHOT;
}

struct symv_error *kernel_watcher_start(const struct kernel_watch_options *options, struct event_sink *sink,
					struct kernel_watcher **ret)
{
	auto_kernel_watcher struct kernel_watcher *watcher = malloc(sizeof(*watcher));
	if (!watcher)
		return error_no_memory();
	*watcher = (struct kernel_watcher){
		.tracefs = -1,
		.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.bpf = { .copy_code = options->copy_code },
	};
	if (watcher->wake_fd < 0)
		return error_os(errno, "eventfd");
	TRY(kernel_output_init(&watcher->output, sink, options->copy_code));
	TRY(open_feed(watcher));
	watcher->attended_ns = watcher->heard_ns = monotonic_ns();
	watcher->code = (struct code_tracker){ &watcher->output, evidence_if(watcher->feed),
					       evidence_if(kernel_feed_follows_stubs(watcher->feed)) };
	watcher->modules = (struct module_tracker){ &watcher->output, evidence_if(watcher->follows_modules) };
	TRY(kallsyms_thread_create(watcher->wake_fd, watcher->follows_modules, &watcher->reader));
	TRY(thread_start(KERNEL_THREAD_NAME, run, watcher, &watcher->thread));
	watcher->running = true;
	*ret = take_ptr(watcher);
	return NULL;
}

uint64_t kernel_watcher_complete_ns(struct kernel_watcher *watcher)
{
	uint64_t now_ns = monotonic_ns();
	if (pthread_mutex_trylock(&watcher->lock) != 0)
		return watcher->attended_ns;
	bool has_news = kernel_feed_has_news(watcher->feed);
	pthread_mutex_unlock(&watcher->lock);
	return has_news ? watcher->attended_ns : now_ns;
}

struct symv_error *kernel_watcher_stop(struct kernel_watcher *watcher)
{
	if (!watcher->running)
		return NULL;
	watcher->stop_ns = monotonic_ns();
	eventfd_write(watcher->wake_fd, 1);
	pthread_join(watcher->thread, NULL);
	watcher->running = false;
	return take_ptr(watcher->failure);
}

void kernel_watcher_destroy(struct kernel_watcher *watcher)
{
	if (!watcher)
		return;
	symv_error_destroy(kernel_watcher_stop(watcher));
	kallsyms_thread_destroy(watcher->reader);
	module_tracker_release(&watcher->modules);
	code_tracker_release(&watcher->code);
	code_inventory_release(&watcher->inventory);
	bpf_reader_release(&watcher->bpf);
	kernel_feed_destroy(watcher->feed);
	kernel_output_release(&watcher->output);
	close_scoped(&watcher->tracefs);
	close_scoped(&watcher->wake_fd);
	free(watcher);
}
