#include "store/debuginfod.h"

#include <errno.h>
#include <stdio.h>

#include "base/dynamic.h"
#include "base/io/text.h"
#include "base/time.h"
#include "store/id_folder.h"

enum {
	/* libdebuginfod's own default. */
	DEFAULT_TIMEOUT_SECONDS = 90,
	SHORT_TIMEOUT_MS = 500,
};

/* Declared here, so that a build without the library's header can still use the library. */
struct client;
typedef int find_function(struct client *client, const unsigned char *build_id, int size, char **path);

struct library {
	struct client *(*debuginfod_begin)(void);
	void (*debuginfod_end)(struct client *client);
	void (*debuginfod_set_progressfn)(struct client *client, int (*progress)(struct client *, long, long));
	find_function *debuginfod_find_debuginfo;
	find_function *debuginfod_find_executable;
};

struct debuginfod {
	struct notices *notices;
	char *urls;
	bool several_servers;
	_Atomic uint64_t timeout_ns;
	pthread_mutex_t lock; /* guards the rest */
	struct library library;
	bool loaded;
	bool warned;
	bool given_up;
	struct claim *claims;
	pthread_cond_t claim_ended;
};

/* A build ID that one thread is fetching. Others wait, and then find it in the library's cache. */
struct claim {
	struct debuginfod *debuginfod;
	struct span build_id;
	struct claim *next;
};

struct transfer {
	struct debuginfod *debuginfod;
	char task[sizeof("fetching ") + sizeof(struct id_text)];
	uint64_t started_ns;
	uint64_t total; /* as last reported */
	bool timed_out;
};

/* The progress callback has no argument of ours, and the function that would fetch one is in the loaded table. */
static _Thread_local struct transfer *current_transfer;

struct symv_error *debuginfod_create(struct notices *notices, struct debuginfod **ret)
{
	const char *urls = environment_value("DEBUGINFOD_URLS");
	struct span after_first = span_of_string(urls);
	if (!text_next_word(&after_first).size)
		return NULL;
	uint64_t seconds;
	if (!text_parse_decimal(span_of_string(environment_value("DEBUGINFOD_TIMEOUT")), &seconds))
		seconds = DEFAULT_TIMEOUT_SECONDS;
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_no_memory();
	(*ret)->notices = notices;
	(*ret)->several_servers = text_next_word(&after_first).size;
	(*ret)->timeout_ns = seconds && seconds < UINT32_MAX ? seconds * NS_PER_SECOND : UINT64_MAX;
	(*ret)->urls = strdup(urls);
	return (*ret)->urls ? NULL : error_no_memory();
}

void debuginfod_destroy(struct debuginfod *debuginfod)
{
	if (debuginfod)
		free(debuginfod->urls);
	free(debuginfod);
}

static bool load(struct debuginfod *debuginfod)
{
	static const struct dynamic_symbol symbols[] = {
		DYNAMIC_SYMBOL(struct library, debuginfod_begin),
		DYNAMIC_SYMBOL(struct library, debuginfod_end),
		DYNAMIC_SYMBOL(struct library, debuginfod_set_progressfn),
		DYNAMIC_SYMBOL(struct library, debuginfod_find_debuginfo),
		DYNAMIC_SYMBOL(struct library, debuginfod_find_executable),
	};
	struct symv_error *err =
		!HAVE_LIBDEBUGINFOD ? error_new(SYMV_ERROR_UNSUPPORTED,
						"this build fetches nothing; build again with -Dlibdebuginfod=enabled")
				    : dynamic_load("libdebuginfod.so.1", "libdebuginfod1", symbols, ARRAY_SIZE(symbols),
						   &debuginfod->library);
	debuginfod->loaded = !err;
	debuginfod->given_up = err;
	notice_error(debuginfod->notices, err ? error_context(err, "DEBUGINFOD_URLS is ignored") : NULL);
	return debuginfod->loaded;
}

/* NULL once the servers have failed. Under the lock, since the first client initializes libcurl. */
static struct client *begin(struct debuginfod *debuginfod)
{
	hold_lock(&debuginfod->lock);
	if (debuginfod->given_up || (!debuginfod->loaded && !load(debuginfod)))
		return NULL;
	return debuginfod->library.debuginfod_begin();
}

/* The library does not say which server failed. With several, the others get a moment to answer from now on. */
static void note_failure(struct debuginfod *debuginfod, int errnum)
{
	hold_lock(&debuginfod->lock);
	debuginfod->given_up = !debuginfod->several_servers;
	if (errnum == ETIMEDOUT || errnum == ETIME)
		debuginfod->timeout_ns = SHORT_TIMEOUT_MS * NS_PER_MS;
	if (!debuginfod->warned)
		notice_error(debuginfod->notices,
			     error_remedy(error_os(errnum, "debuginfod at %s", debuginfod->urls), "%s",
					  debuginfod->given_up
						  ? "it is not asked again in this run"
						  : "take the server that is down out of DEBUGINFOD_URLS"));
	debuginfod->warned = true;
}

/* Older libraries take a transfer that we end for "not found", and would remember that with an empty file. */
static void forget_miss(struct span build_id, enum fetch_kind kind)
{
	static const char *const caches[][2] = {
		{ "DEBUGINFOD_CACHE_PATH", "" },
		{ "XDG_CACHE_HOME", "/debuginfod_client" },
		{ "HOME", "/.cache/debuginfod_client" },
		{ "HOME", "/.debuginfod_client_cache" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(caches); i++) {
		const char *base = environment_value(caches[i][0]);
		if (!base)
			continue;
		scoped(buffer_release) struct buffer path = { 0 };
		buffer_printf(&path, "%s%s/%s/%s", base, caches[i][1], id_text_of(build_id).hex,
			      kind == FETCH_DEBUG_FILE ? "debuginfo" : "executable");
		struct stat status;
		if (stat(buffer_string(&path), &status) == 0 && status.st_size == 0)
			unlink(buffer_string(&path));
	}
}

/* The library would wait out the time-out three times over, so a transfer that never starts is ended here. */
static int on_progress(__attribute__((unused)) struct client *client, long done, long total)
{
	struct transfer *transfer = current_transfer;
	if (done > 0 && total > done) {
		transfer->total = (uint64_t)total;
		notice_progress(transfer->debuginfod->notices, transfer->task, (uint64_t)done, transfer->total);
	}
	transfer->timed_out |= total <= 0 && monotonic_ns() - transfer->started_ns > transfer->debuginfod->timeout_ns;
	return transfer->timed_out;
}

/* A descriptor, or a negative errno. */
static int download(struct debuginfod *debuginfod, struct span build_id, enum fetch_kind kind, char **ret_path)
{
	struct client *client = begin(debuginfod);
	if (!client)
		return -ENOENT;
	const struct library *library = &debuginfod->library;
	struct transfer transfer = { .debuginfod = debuginfod, .started_ns = monotonic_ns() };
	snprintf(transfer.task, sizeof(transfer.task), "fetching %s", id_text_of(build_id).hex);
	current_transfer = &transfer;
	library->debuginfod_set_progressfn(client, on_progress);
	find_function *find =
		kind == FETCH_DEBUG_FILE ? library->debuginfod_find_debuginfo : library->debuginfod_find_executable;
	int result = find(client, build_id.data, (int)build_id.size, ret_path);
	library->debuginfod_end(client);
	current_transfer = NULL;
	if (transfer.total)
		notice_progress(debuginfod->notices, transfer.task, transfer.total, transfer.total);
	if (result >= 0 || !transfer.timed_out)
		return result;
	forget_miss(build_id, kind);
	return -ETIMEDOUT;
}

static struct symv_error *open_download(struct store *store, int fd, struct span build_id, struct store_file *ret)
{
	char name[sizeof("debuginfod's file for ") + sizeof(struct id_text)];
	snprintf(name, sizeof(name), "debuginfod's file for %s", id_text_of(build_id).hex);
	auto_store_file struct store_file file = { 0 };
	TRY(store_open_fd(store, fd, name, &file));
	if (!span_equal(file.elf->build_id, build_id))
		return error_new(SYMV_ERROR_MISMATCH, "%s has build ID %s, and is left unused", name,
				 file.elf->build_id.size ? id_text_of(file.elf->build_id).hex : "(none)");
	*ret = store_file_take(&file);
	return NULL;
}

/* Goes on with the store's copy, since that is the one whose index later runs will look for. */
static struct symv_error *keep(struct store *store, struct store_file *file)
{
	scoped(buffer_release) struct buffer path = { 0 };
	auto_error struct symv_error *err = id_folder_add(store, file->elf, &path);
	struct store_file copy = { 0 };
	if (!err)
		TRY(store_try_file(store, buffer_string(&path), &copy));
	if (copy.elf) {
		store_file_release(file);
		*file = copy;
	}
	return NULL;
}

static void claim_begin(struct claim *claim)
{
	struct debuginfod *debuginfod = claim->debuginfod;
	hold_lock(&debuginfod->lock);
	for (const struct claim *other = debuginfod->claims; other;) {
		bool rival = span_equal(other->build_id, claim->build_id);
		if (rival)
			pthread_cond_wait(&debuginfod->claim_ended, &debuginfod->lock);
		other = rival ? debuginfod->claims : other->next;
	}
	claim->next = debuginfod->claims;
	debuginfod->claims = claim;
}

static void claim_end(struct claim *claim)
{
	struct debuginfod *debuginfod = claim->debuginfod;
	hold_lock(&debuginfod->lock);
	struct claim **link = &debuginfod->claims;
	while (*link != claim)
		link = &(*link)->next;
	*link = claim->next;
	pthread_cond_broadcast(&debuginfod->claim_ended);
}

struct symv_error *debuginfod_fetch(struct store *store, struct span build_id, enum fetch_kind kind,
				    struct store_file *ret)
{
	if (!store->debuginfod || !id_can_name_file(build_id))
		return NULL;
	scoped(claim_end) struct claim claim = { store->debuginfod, build_id };
	claim_begin(&claim);
	auto_free char *cached = NULL;
	auto_close int fd = download(store->debuginfod, build_id, kind, &cached);
	if (fd < 0) {
		/* These are about one file. The library remembers a miss by itself. */
		if (fd != -ENOENT && fd != -EFBIG && fd != -EINVAL)
			note_failure(store->debuginfod, -fd);
		return NULL;
	}
	TRY(store_tolerate(store, open_download(store, fd, build_id, ret)));
	if (ret->elf)
		return keep(store, ret);
	/* Or the library would serve the bad file from its cache for ever. */
	if (cached)
		unlink(cached);
	return NULL;
}
