#include "store/debuginfod.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/dynamic.h"
#include "base/io/file.h"
#include "base/io/text.h"
#include "base/time.h"
#include "store/debuginfod_log.h"
#include "store/id_folder.h"

enum {
	/* libdebuginfod's own default. */
	DEFAULT_TIMEOUT_SECONDS = 90,
	SHORT_TIMEOUT_MS = 500,
	LOG_LIMIT = 16 << 20,
};

/* Declared here, so that a build without the library's header can still use the library. */
struct client;
typedef int find_function(struct client *client, const unsigned char *build_id, int size, char **path);

struct library {
	struct client *(*debuginfod_begin)(void);
	void (*debuginfod_end)(struct client *client);
	void (*debuginfod_set_progressfn)(struct client *client, int (*progress)(struct client *, long, long));
	void (*debuginfod_set_verbose_fd)(struct client *client, int fd);
	const char *(*debuginfod_get_url)(struct client *client);
	find_function *debuginfod_find_debuginfo;
	find_function *debuginfod_find_executable;
	int (*debuginfod_find_source)(struct client *client, const unsigned char *build_id, int size,
				      const char *source, char **path);
};

struct debuginfod {
	struct notices *notices;
	char *urls;
	bool several_servers;
	bool wants_signatures;
	uint64_t timeout_ns;
	_Atomic uint64_t first_byte_timeout_ns;
	pthread_mutex_t lock; /* guards the rest */
	struct library library;
	bool loaded;
	bool warned;
	bool warned_of_signatures;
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

struct request {
	struct span build_id;
	enum fetch_kind kind;
	const char *source; /* its path, for FETCH_SOURCE_FILE */
};

struct transfer {
	struct debuginfod *debuginfod;
	char task[sizeof("fetching ") + sizeof(struct id_text)];
	uint64_t heard_ns; /* when it began, or last grew */
	long done;
	uint64_t total; /* as last reported */
	bool timed_out;
};

/* The progress callback has no argument of ours, and the function that would fetch one is in the loaded table. */
static _Thread_local struct transfer *current_transfer;

/* As the library reads it: zero or less is no limit. */
static uint64_t timeout_of_environment(void)
{
	const char *text = getenv("DEBUGINFOD_TIMEOUT");
	long seconds = text ? strtol(text, NULL, 10) : DEFAULT_TIMEOUT_SECONDS;
	return seconds > 0 && seconds < INT32_MAX ? (uint64_t)seconds * NS_PER_SECOND : UINT64_MAX;
}

struct symv_error *debuginfod_create(struct notices *notices, struct debuginfod **ret)
{
	const char *urls = environment_value("DEBUGINFOD_URLS");
	size_t servers = 0;
	bool enforcing = false, wants_signatures = false;
	/* A word that starts with "ima:" sets the policy for the servers after it. */
	for (struct span rest = span_of_string(urls), word; (word = text_next_word(&rest)).size;) {
		if (span_starts_with(word, "ima:")) {
			enforcing = span_is(word, "ima:enforcing");
		} else {
			servers++;
			wants_signatures |= enforcing;
		}
	}
	if (!servers)
		return NULL;
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_no_memory();
	(*ret)->notices = notices;
	(*ret)->several_servers = servers > 1;
	(*ret)->wants_signatures = wants_signatures;
	(*ret)->first_byte_timeout_ns = (*ret)->timeout_ns = timeout_of_environment();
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
		DYNAMIC_SYMBOL(struct library, debuginfod_set_verbose_fd),
		DYNAMIC_SYMBOL(struct library, debuginfod_get_url),
		DYNAMIC_SYMBOL(struct library, debuginfod_find_debuginfo),
		DYNAMIC_SYMBOL(struct library, debuginfod_find_executable),
		DYNAMIC_SYMBOL(struct library, debuginfod_find_source),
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

/*
 * Only a server that is silent or out of reach costs time, so only that one is given up. With several, the library
 * cannot leave one out, so the others get a moment to answer from now on.
 */
static void note_failure(struct debuginfod *debuginfod, int errnum, const struct fetch_log *log)
{
	bool is_silent = errnum == ETIMEDOUT || (errnum == ETIME && !log->passed_max_time);
	bool is_down = is_silent || errnum == ECONNREFUSED || errnum == EHOSTUNREACH || errnum == ENETUNREACH;
	bool gives_up = is_down && !debuginfod->several_servers;
	hold_lock(&debuginfod->lock);
	if (is_silent)
		debuginfod->first_byte_timeout_ns = SHORT_TIMEOUT_MS * NS_PER_MS;
	if (!debuginfod->warned || (gives_up && !debuginfod->given_up)) {
		bool log_knows = log->failure.size && errnum != ETIMEDOUT;
		struct span server = log_knows && log->server.size ? log->server : span_of_string(debuginfod->urls);
		struct symv_error *err =
			log_knows && errnum != ECONNREFUSED
				? error_new(SYMV_ERROR_INVALID, "debuginfod at %.*s: %.*s", (int)server.size,
					    server.data, (int)log->failure.size, log->failure.data)
				: error_os(errnum, "debuginfod at %.*s", (int)server.size, server.data);
		notice_error(debuginfod->notices,
			     error_remedy(err, "%s",
					  gives_up  ? "it is not asked again in this run"
					  : is_down ? "take the server that is down out of DEBUGINFOD_URLS"
						    : "names may be missing, and the next run asks again"));
	}
	debuginfod->warned = true;
	debuginfod->given_up |= gives_up;
}

static void note_unchecked_signature(struct debuginfod *debuginfod)
{
	hold_lock(&debuginfod->lock);
	if (!debuginfod->warned_of_signatures)
		notice_warn(debuginfod->notices,
			    "DEBUGINFOD_URLS has ima:enforcing, but this libdebuginfod checks no signatures; "
			    "fetched files are checked by their build ID alone");
	debuginfod->warned_of_signatures = true;
}

/* The library remembers a miss with an empty file, and takes many failures for misses. */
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

/* The library would wait out the time-out three times over, so a silent transfer is ended here. */
static int on_progress(struct client *client, long done, long total)
{
	struct transfer *transfer = current_transfer;
	struct debuginfod *debuginfod = transfer->debuginfod;
	/* Until a server sends its first byte there is no URL, and `done` only counts calls. */
	bool has_begun = debuginfod->library.debuginfod_get_url(client);
	uint64_t now_ns = monotonic_ns();
	if (has_begun && done != transfer->done) {
		transfer->done = done;
		transfer->heard_ns = now_ns;
	}
	if (done > 0 && total > done) {
		transfer->total = (uint64_t)total;
		notice_progress(debuginfod->notices, transfer->task, (uint64_t)done, transfer->total);
	}
	transfer->timed_out |=
		now_ns - transfer->heard_ns > (has_begun ? debuginfod->timeout_ns : debuginfod->first_byte_timeout_ns);
	return transfer->timed_out;
}

/* A descriptor, or a negative errno. */
static int run_transfer(struct debuginfod *debuginfod, const struct request *request, int log_fd, char **ret_path)
{
	struct span build_id = request->build_id;
	struct client *client = begin(debuginfod);
	if (!client)
		return -ENOENT;
	const struct library *library = &debuginfod->library;
	struct transfer transfer = { .debuginfod = debuginfod, .heard_ns = monotonic_ns() };
	snprintf(transfer.task, sizeof(transfer.task), "fetching %s", id_text_of(build_id).hex);
	current_transfer = &transfer;
	library->debuginfod_set_progressfn(client, on_progress);
	library->debuginfod_set_verbose_fd(client, log_fd);
	find_function *find = request->kind == FETCH_DEBUG_FILE ? library->debuginfod_find_debuginfo
								: library->debuginfod_find_executable;
	int result = request->source ? library->debuginfod_find_source(client, build_id.data, (int)build_id.size,
								       request->source, ret_path)
				     : find(client, build_id.data, (int)build_id.size, ret_path);
	library->debuginfod_end(client);
	current_transfer = NULL;
	if (transfer.total)
		notice_progress(debuginfod->notices, transfer.task, transfer.total, transfer.total);
	return result < 0 && transfer.timed_out ? -ETIMEDOUT : result;
}

/* Gives a negative descriptor if there is no file, and warns unless each server said that it lacks it. */
static struct symv_error *download(struct debuginfod *debuginfod, const struct request *request, int *ret_fd,
				   char **ret_path)
{
	static const char log_name[] = "libdebuginfod's log";
	auto_close int log_fd = memfd_create(log_name, MFD_CLOEXEC);
	if (log_fd < 0)
		return error_os(errno, "create %s", log_name);
	int result = *ret_fd = run_transfer(debuginfod, request, log_fd, ret_path);
	scoped(buffer_release) struct buffer text = { 0 };
	lseek(log_fd, 0, SEEK_SET);
	TRY(file_read_rest(log_fd, log_name, LOG_LIMIT, &text));
	/* The user asked the library to print it. */
	if (getenv("DEBUGINFOD_VERBOSE"))
		symv_error_destroy(file_write(STDERR_FILENO, "standard error", buffer_span(&text)));
	struct fetch_log log = fetch_log_read(buffer_span(&text));
	if (result >= 0) {
		if (debuginfod->wants_signatures && log.asked_servers && !log.knows_signatures)
			note_unchecked_signature(debuginfod);
	} else if (log.failure.size || (result != -ENOENT && result != -EINVAL)) {
		if (!request->source)
			forget_miss(request->build_id, request->kind);
		note_failure(debuginfod, -result, &log);
	}
	return NULL;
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
	auto_error struct symv_error *err = id_folder_add(store, file, &path);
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
	auto_close int fd = -1;
	TRY(store_tolerate(store, download(store->debuginfod, &(struct request){ .build_id = build_id, .kind = kind },
					   &fd, &cached)));
	if (fd < 0)
		return NULL;
	TRY(store_tolerate(store, open_download(store, fd, build_id, ret)));
	if (ret->elf)
		return keep(store, ret);
	/* Or the library would serve the bad file from its cache for ever. */
	if (cached)
		unlink(cached);
	return NULL;
}

struct symv_error *debuginfod_fetch_source(struct store *store, struct span build_id, const char *path, int *ret_fd)
{
	/* The protocol has absolute paths only. */
	if (!store->debuginfod || !id_can_name_file(build_id) || path[0] != '/')
		return NULL;
	const struct request request = { .build_id = build_id, .kind = FETCH_SOURCE_FILE, .source = path };
	auto_free char *cached = NULL;
	int fd = -1;
	TRY(store_tolerate(store, download(store->debuginfod, &request, &fd, &cached)));
	if (fd >= 0)
		*ret_fd = fd;
	return NULL;
}
